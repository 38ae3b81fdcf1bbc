"""Outputs that a context keeps and gives back to its next run."""

import ctypes
import json

import numpy as np
import onnx
import pytest

import ingot
from isolated import PROGRAM
from operator_checks import assert_close, make_model, normal, peer_session
from outside import run

PAST = "float[batch,2,past,16] past_key_values.0.key, float[batch,2,past,16] past_key_values.0.value"
PRESENT = "float[batch,2,?,16] present.0.key, float[batch,2,?,16] present.0.value"
CONSTANTS = """<int64[4] heads = {0,0,-1,16}, int64[3] merged = {0,0,64}, int64[1] third = {2},
  int64[5] groups = {1,1,2,1,1}, int64[4] flat = {0,4,-1,16}>"""
# Four heads of queries share two of keys and values.
PROJECT = """x = Gather (table, ids)
  q0 = MatMul (x, wq)  q1 = Reshape (q0, heads)  q = Transpose <perm = [0,2,1,3]> (q1)
  k0 = MatMul (x, wk)  k1 = Reshape (k0, heads)  k = Transpose <perm = [0,2,1,3]> (k1)
  v0 = MatMul (x, wv)  v1 = Reshape (v0, heads)  v = Transpose <perm = [0,2,1,3]> (v1)"""
APPEND = """present.0.key = Concat <axis = 2> (past_key_values.0.key, k)
  present.0.value = Concat <axis = -2> (past_key_values.0.value, v)"""
ATTEND = """k2 = Unsqueeze (present.0.key, third)  k3 = Expand (k2, groups)  k4 = Reshape (k3, flat)
  v2 = Unsqueeze (present.0.value, third)  v3 = Expand (v2, groups)  v4 = Reshape (v3, flat)
  k5 = Transpose <perm = [0,1,3,2]> (k4)  s0 = MatMul (q, k5)  s = Softmax <axis = -1> (s0)
  y0 = MatMul (s, v4)  y1 = Transpose <perm = [0,2,1,3]> (y0)  y = Reshape (y1, merged)"""
MERGED = """present.0.key, present.0.value, present.0.encoder.key = If (use_cache_branch) <
  then_branch = later () => (a, b, c) {
    a = Concat <axis = 2> (past_key_values.0.key, k)  b = Concat <axis = 2> (past_key_values.0.value, v)
    c = Constant <value = float[0,2,1,16] {}> () },
  else_branch = first () => (d, e, f) { d = Identity (k)  e = Identity (v)  f = Tanh (source) }>
  cross = If (use_cache_branch) <then_branch = kept () => (g) { g = Identity (past_key_values.0.encoder.key) },
                                 else_branch = made () => (h) { h = Tanh (source) }>
  context = ReduceSum <keepdims = 0> (cross)  z = Add (y, context)"""
RNN = """(float[batch,8] x, float[2,?,8] state) => (float[batch,8] y, float[2,?,8] stateN) <int64 last = {1}> {
  mixed = MatMul (state, w)  sum = Add (mixed, x)  stateN = Tanh (sum)  y = Gather (stateN, last) }"""


def parse(text, **weights):
    """Names with dots must be quoted."""
    for name in ("past_key_values", "present"):
        for part in ("key", "value", "encoder.key"):
            text = text.replace(f"{name}.0.{part}", f'"{name}.0.{part}"')
    return make_model(text, **weights)


def decoder(attend=ATTEND, **weights):
    text = f"""(int64[batch,tokens] ids, {PAST}) => (float[batch,tokens,64] y, {PRESENT}) {CONSTANTS}
        {{ {PROJECT} {APPEND} {attend} }}"""
    return parse(text, **{"table": (50, 32), "wq": (32, 64), "wk": (32, 32), "wv": (32, 32)} | weights)


def tokens(*shape):
    return {"ids": np.random.default_rng(shape).integers(40, size=shape)}


def empty_cache(batch):
    return {f"past_key_values.0.{part}": np.zeros((batch, 2, 0, 16), np.float32) for part in ("key", "value")}


def follow(context, model, state, feeds, error=1e-5):
    """Each run must match ONNX Runtime, whose other outputs are fed back by hand. Gives the state at the end."""
    peer = peer_session(model)
    for feed in feeds:
        y, *kept = peer.run(None, state | feed)
        assert_close(context.run(feed), [y], error)
        state = dict(zip(state, kept, strict=True))
    return state


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-5), ("fp16", 4e-3)])
def test_a_cache_grows_in_place_on_the_plans_of_the_build(device, precision, error, tmp_path):
    state = {"past_key_values.*": "present.*"}
    ingot.build(decoder(), device=device, precision=precision, state=state, effort=0).save(tmp_path / "engine")
    engine = ingot.load(tmp_path / "engine")
    assert [port.name for port in (*engine.inputs, *engine.outputs)] == ["ids", "y"]
    assert engine.state["past_key_values.0.value"] == "present.0.value"
    context = engine.context()
    follow(context, decoder(), empty_cache(3), [tokens(3, n) for n in (7, 1, 1, 1, 400, 1, 2, 600, 1)], error)
    context.reset()
    follow(context, decoder(), empty_cache(1), [tokens(1, 1)] * 3, error)
    plans = engine.describe()["plans"]
    assert [(p["specialized"], p["for_one_token"], p["copied_state"]) for p in plans] == [
        (False, False, []),
        (False, True, []),
    ]


@pytest.mark.parametrize(
    "work",
    [
        "m = Mul (k5, c)  k6 = Add (m, c)",
        "m = Div (k5, c)  k6 = Max (m, c)",
        "m = Mul (k5, c)  h = Cast <to = 10> (m)  k6 = Cast <to = 1> (h)",
    ],
)
def test_a_scale_stays_on_the_keys_where_other_work_follows_it(device, work):
    nodes = f"c = Constant <value = float {{0.3}}> ()  {work}  s0 = MatMul (q, k6)"
    model = decoder(ATTEND.replace("s0 = MatMul (q, k5)  s = Softmax <axis = -1>", f"{nodes}  s = Tanh"))
    engine = ingot.build(model, device=device, precision="fp32", state="auto", effort=0)
    follow(engine.context(), model, empty_cache(2), [tokens(2, n) for n in (5, 1, 1)], 1e-3)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_token_attends_to_the_cache_where_it_lies(device, precision):
    scaled = ATTEND.replace(
        "s0 = MatMul (q, k5)", "c = Constant <value = float {0.5}> ()  k6 = Mul (k5, c)  s0 = MatMul (q, k6)"
    )
    model = decoder(scaled)
    engine = ingot.build(model, device=device, precision=precision, state="auto", effort=0)
    follow(engine.context(), model, empty_cache(2), [tokens(2, n) for n in (5, 1, 1)], 4e-3)
    summaries = [step["summary"] for step in engine.describe()["plans"][1]["steps"]]
    kinds = [summary.split()[0].rstrip(":") for summary in summaries if not summary.startswith("fault")]
    assert kinds.count("pointwise") + kinds.count("copy") == 1  # the embedding
    assert ("attention" in kinds) == (device == "cuda" and precision == "fp16")


def test_a_decoder_of_few_positions_has_a_plan_for_one_token():
    places = """sizes = Shape <start = 2, end = 3> (present.0.key)  first = Constant <value = int64 {1}> ()
      last = Sub (sizes, first)  place = Gather (places, last)  y2 = Reshape (y1, merged)  y = Add (y2, place)"""
    model = decoder(ATTEND.replace("y = Reshape (y1, merged)", places), places=(200, 64))
    engine = ingot.build(model, device="cpu", state="auto")
    follow(engine.context(), model, empty_cache(1), [tokens(1, n) for n in (5, 1, 1)])
    assert [plan["for_one_token"] for plan in engine.describe()["plans"]] == [False, True]


def test_the_prompt_and_the_tokens_share_one_copy_of_the_weights(device):
    head = """y2 = Reshape (y1, merged)  out = MatMul (y2, wo)  end = Constant <value = int64[1] {-1}> ()
      last = Gather <axis = 1> (out, end)  normed = RMSNormalization (last, gains)  y = MatMul (normed, words)"""
    text = f"""(int64[batch,tokens] ids, {PAST}) => (float[batch,1,4096] y, {PRESENT}) {CONSTANTS}
        {{ {PROJECT} {APPEND} {ATTEND.replace("y = Reshape (y1, merged)", head)} }}"""
    shapes = {"table": (50, 32), "wq": (32, 64), "wk": (32, 32), "wv": (32, 32), "wo": (64, 64), "gains": (64,)}
    model = parse(text, words=(64, 4096), **shapes)
    model.opset_import[0].version = 23
    dims = {"batch": (1, 1, 1), "tokens": (1, 3, 3), "past": (0, 3, 9)}
    engine = ingot.build(model, device=device, precision="fp16", state="auto", effort=0, dims=dims)
    follow(engine.context(), model, empty_cache(1), [tokens(1, n) for n in (3, 1, 1)], 4e-3)
    assert len(engine.describe()["plans"]) == 2
    assert engine.describe()["weight_bytes"] < 1.5 * 2 * 64 * 4096


def test_contexts_have_their_own_state_and_engine_run_has_none(device):
    engine = ingot.build(decoder(), device=device, precision="fp32", state="auto", effort=0)
    first, second = engine.context(), engine.context()
    state = follow(first, decoder(), empty_cache(1), [tokens(1, 4)])
    follow(second, decoder(), empty_cache(2), [tokens(2, 3)])
    follow(first, decoder(), state, [tokens(1, 1)])
    for _ in range(2):
        follow(engine, decoder(), empty_cache(1), [tokens(1, 5)])


def test_a_given_input_replaces_its_state(device):
    context = ingot.build(decoder(), device=device, precision="fp16", state="auto", effort=0).context()
    follow(context, decoder(), empty_cache(2), [tokens(2, 3)], 4e-3)
    past = {name: normal(np.random.default_rng(k), (1, 2, 9, 16)) for k, name in enumerate(empty_cache(1))}
    follow(context, decoder(), past, [tokens(1, 2) | past, tokens(1, 1)], 4e-3)


def test_a_run_that_fails_leaves_the_state_as_it_was(device):
    context = ingot.build(decoder(), device=device, precision="fp32", state="auto", effort=0).context()
    state = follow(context, decoder(), empty_cache(1), [tokens(1, 4)])
    other = {name: np.ones((1, 2, 6, 16), np.float32) for name in state}
    for feed in ({"ids": np.array([[50]])}, {"ids": np.array([[50]])} | other, tokens(2, 1), other):
        with pytest.raises(ingot.Error):
            context.run(feed)
    follow(context, decoder(), state, [tokens(1, 1), tokens(1, 2)])


@pytest.mark.parametrize("is_given", [False, True])
def test_a_cache_outlasts_the_widening_of_its_engine(device, is_given):
    table = 0.3 * normal(np.random.default_rng(0), (50, 32))
    table[49] *= 3e4
    model = decoder(table=table, wv=10 * normal(np.random.default_rng(1), (32, 32)), wk=np.zeros((32, 32), "f4"))
    engine = ingot.build(model, device=device, precision="fp16", state="auto", effort=0)
    context = engine.context()
    state = follow(context, model, empty_cache(1), [tokens(1, 4)], 4e-3)
    values = "past_key_values.0.value"
    loud = tokens(1, 1) | {values: 1e6 * state[values]} if is_given else {"ids": np.array([[49]])}
    follow(context, model, state, [loud, tokens(1, 1)], 4e-3)
    assert engine.describe()["widened"]


def test_a_merged_decoder_needs_no_flag_and_keeps_its_encoder_cache(device):
    cross = "float[batch,2,?,16] {}.0.encoder.key"
    model = parse(
        f"""(int64[batch,tokens] ids, float[batch,2,length,16] source, {PAST}, {cross.format("past_key_values")},
            bool[1] use_cache_branch) => (float[batch,tokens,64] z, {PRESENT}, {cross.format("present")}) {CONSTANTS}
        {{ {PROJECT} {MERGED.split("context =")[0]} {ATTEND} context ={MERGED.split("context =")[1]} }}""",
        table=(50, 32),
        wq=(32, 64),
        wk=(32, 32),
        wv=(32, 32),
    )
    engine = ingot.build(model, device=device, precision="fp32", state="auto", effort=0)
    context, peer = engine.context(), peer_session(model)
    state = empty_cache(2) | {"past_key_values.0.encoder.key": np.zeros((2, 2, 0, 16), np.float32)}
    for step, count in enumerate((3, 1, 1, 1)):
        feed = tokens(2, count) | {"source": normal(np.random.default_rng(step), (2, 2, 5, 16))}
        z, *kept = peer.run(None, feed | state | {"use_cache_branch": np.array([step > 0])})
        assert_close(context.run(feed | ({"use_cache_branch": np.array([True])} if step == 3 else {})), [z], 1e-5)
        state = {name: new if new.size else state[name] for name, new in zip(state, kept, strict=True)}
    assert [(plan["specialized"], len(plan["copied_state"])) for plan in engine.describe()["plans"]] == [
        (False, 3),
        (False, 0),
    ]


def group_query_decoder():
    model = parse(
        f"""(int64[batch,tokens] ids, int64[batch,total] mask, {PAST}) => (float[batch,tokens,64] y, {PRESENT})
        <int64[1] across = {{1}}, int64 one = {{1}}> {{
          x = Gather (table, ids)  q = MatMul (x, wq)  k = MatMul (x, wk)  v = MatMul (x, wv)
          counts = ReduceSum <keepdims = 0> (mask, across)  last = Sub (counts, one)  ends = Cast <to = 6> (last)
          shape = Shape (mask)  length = Gather (shape, one)  all = Cast <to = 6> (length)
          y, present.0.key, present.0.value = com.microsoft.GroupQueryAttention
            <num_heads = 4, kv_num_heads = 2, do_rotary = 1>
            (q, k, v, past_key_values.0.key, past_key_values.0.value, ends, all, cos, sin) }}""",
        cos=(20, 8),
        sin=(20, 8),
        table=(50, 32),
        wq=(32, 64),
        wk=(32, 32),
        wv=(32, 32),
    )
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-5), ("fp16", 4e-3)])
def test_group_query_attention_appends_to_its_cache(device, precision, error):
    model = group_query_decoder()
    engine = ingot.build(model, device=device, precision=precision, state="auto", effort=0)
    feeds = [tokens(2, n) | {"mask": np.ones((2, total), np.int64)} for n, total in ((5, 5), (1, 6), (1, 7), (1, 8))]
    follow(engine.context(), model, empty_cache(2), feeds, error)
    assert [(plan["specialized"], plan["copied_state"]) for plan in engine.describe()["plans"]] == [(False, [])] * 2


def test_group_query_attention_takes_a_row_that_falls_behind(device):
    model = group_query_decoder()
    engine = ingot.build(model, device=device, precision="fp32", state="auto", effort=0)
    lengths = ((5, 5), (6, 6), (7, 4), (8, 5))
    masks = [(np.arange(rows[0]) < np.array(rows)[:, None]).astype(np.int64) for rows in lengths]
    feeds = [tokens(2, n) | {"mask": mask} for n, mask in zip((5, 1, 1, 1), masks, strict=True)]
    follow(engine.context(), model, empty_cache(2), feeds)
    assert not any(plan["assumes_full_rows"] for plan in engine.describe()["plans"])


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_tokens_that_were_readied_ahead_may_not_come(device, precision):
    context = ingot.build(decoder(), device=device, precision=precision, state="auto", effort=0).context()
    for counts in ((2, 1, 1, 1, 3, 1, 1, 1), (1,) * 70):
        follow(context, decoder(), empty_cache(1), [tokens(1, n) for n in counts], 4e-3)
        context.reset()


def test_a_hidden_state_starts_as_zeros_of_the_batch(device):
    model = make_model(RNN, w=(8, 8))
    context = ingot.build(model, device=device, precision="fp32", state="auto").context()
    for batch in (3, 1):
        feeds = [{"x": normal(np.random.default_rng(k), (batch, 8))} for k in range(4)]
        follow(context, model, {"state": np.zeros((2, batch, 8), np.float32)}, feeds)
        context.reset()


def test_a_state_may_have_a_size_that_the_data_decides(device):
    model = make_model(
        """(float[n] x, float[m] seen) => (float total, float[?] kept) <float zero = {0}> {
          all = Concat <axis = 0> (seen, x)  is_kept = Greater (all, zero)  kept = Compress (all, is_kept)
          total = ReduceSum <keepdims = 0> (kept) }"""
    )
    context = ingot.build(model, device=device, state={"seen": "kept"}).context()
    feeds = [{"x": normal(np.random.default_rng(n), (n,))} for n in (5, 40000, 3)]
    follow(context, model, {"seen": np.zeros(0, np.float32)}, feeds)


def test_enqueue_advances_the_state_and_asking_for_shapes_does_not():
    context = ingot.build(decoder(), device="cpu", state="auto").context()
    state = follow(context, decoder(), empty_cache(1), [tokens(1, 4)])
    assert context.output_shapes({"ids": (1, 2)}) == {"y": (1, 2, 64)}
    y = np.empty((1, 2, 64), np.float32)
    context.enqueue(tokens(1, 2), {"y": y})
    expected, *kept = peer_session(decoder()).run(None, tokens(1, 2) | state)
    assert_close({"y": y}, [expected], 1e-5)
    follow(context, decoder(), dict(zip(state, kept, strict=True)), [tokens(1, 1)])


def allocated_bytes():
    """Unlike the resident size, this leaves out what earlier tests have done to the heap."""

    class Totals(ctypes.Structure):
        _fields_ = (("words", ctypes.c_size_t * 10),)

    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Totals
    words = mallinfo2().words
    return words[4] + words[7]  # hblkhd and uordblks


def test_memory_grows_by_the_cache_alone():
    context = ingot.build(decoder(), device="cpu", state="auto", threads=1).context()

    def allocated_after(count):
        for _ in range(count):
            context.run({"ids": np.array([[7]])})
        return allocated_bytes()

    before = allocated_after(200)
    assert allocated_after(4000) - before < 4 * (4200 * 2 * 2 * 16 * 4)


def test_the_tools_take_an_engine_with_state(tmp_path):
    onnx.save(decoder(), path := tmp_path / "model.onnx")
    np.save(tmp_path / "ids.npy", tokens(1, 3)["ids"])
    engine = tmp_path / "model.ingot"
    run(PROGRAM, "build", path, "-o", engine, "--device", "cpu", "--state", "past_key_values.* = present.*")
    assert len(json.loads(run(PROGRAM, "inspect", engine, "--json"))["state"]) == 2
    run(PROGRAM, "run", engine, "--input", tmp_path / "ids.npy", "--output-dir", tmp_path / "results")
    expected = peer_session(decoder()).run(None, tokens(1, 3) | empty_cache(1))[0]
    assert_close({"y": np.load(tmp_path / "results" / "y.npy")}, [expected], 1e-5)
    assert "median_ms" in run(PROGRAM, "bench", engine, "--duration", "0.01", "--json")
    assert ingot.check(engine, samples=[tokens(1, 3)]).passed
    assert ingot.profile(engine, duration=0.05, retune=False).details["steps"]
    assert ingot.build(path, device="cpu", precision="fp16", state="auto", samples=[tokens(1, 3)]).describe()["ranges"]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"cache.*": "present.*"}, r"an input that fits 'cache\.\*', found 'ids'"),
        ({"past_key_values.*": "next.*"}, "expected an output 'next.0.key'"),
        ({"past_key_values.*": "present.0.key"}, "on both sides or on neither"),
        ({"ids": "y"}, "an output of its type, int64"),
        (dict.fromkeys(empty_cache(1), "present.0.key"), "an output of its own"),
        ("automatic", "'auto' or as outputs by input"),
    ],
)
def test_a_pair_that_does_not_fit_is_named(state, message):
    with pytest.raises(ingot.Error, match=message):
        ingot.build(decoder(), device="cpu", state=state)


def test_auto_takes_no_image_for_a_state():
    model = make_model("(float[4] image_in) => (float[4] image_out) { image_out = Neg (image_in) }")
    with pytest.raises(ingot.Error, match="pair them by name"):
        ingot.build(model, device="cpu", state="auto")
