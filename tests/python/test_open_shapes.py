"""Extents without a range, and ranges by a dimension's name."""

import json

import numpy as np
import onnx
import psutil
import pytest

import ingot
from isolated import PROGRAM
from operator_checks import assert_close, make_model, normal, peer_session
from outside import run
from small_models import check_dense, dense, rows

ENCODER = """(float[batch,length,32] x, int64[batch,length] mask) => (float[batch,length,32] y)
<int64[4] heads = {0,0,2,16}, int64[3] merged = {0,0,32}, int64[2] axes = {1,2}, int64[1] zero = {0},
 float low = {-1e4}, float one = {1}> {
  length = Shape <start = 1, end = 2> (x)  places = Slice (table, zero, length, zero)  placed = Add (x, places)
  q0 = MatMul (placed, w)  q1 = Reshape (q0, heads)  q = Transpose <perm = [0,2,1,3]> (q1)
  k = Transpose <perm = [0,2,3,1]> (q1)
  m0 = Unsqueeze (mask, axes)  m1 = Cast <to = 1> (m0)  m2 = Sub (one, m1)  bias = Mul (m2, low)
  s0 = MatMul (q, k)  s1 = Add (s0, bias)  s = Softmax <axis = -1> (s1)
  y0 = MatMul (s, q)  y1 = Transpose <perm = [0,2,1,3]> (y0)  y2 = Reshape (y1, merged)  y = MatMul (y2, w)
}"""
DURATIONS = """(float[n] pitch, int64[n] durations) => (float[?] y)
<int64 zero = {0}, int64 one = {1}, int64[1] second = {1}> {
  ends = CumSum (durations, zero)  total = ReduceSum <keepdims = 0> (durations)  frames = Range (zero, total, one)
  column = Unsqueeze (frames, second)  past = GreaterOrEqual (column, ends)  ones = Cast <to = 7> (past)
  phones = ReduceSum <keepdims = 0> (ones, second)  y = Gather (pitch, phones)
}"""


def encoder():
    return make_model(ENCODER, w=(32, 32), table=(300, 32))


def sentence(batch, length):
    rng = np.random.default_rng([batch, length])
    return {
        "x": normal(rng, (batch, length, 32)),
        "mask": (np.arange(length) <= rng.integers(length, size=(batch, 1))) * 1,
    }


def plans(engine):
    return engine.describe()["plans"]


def matches(engine, model, all_inputs, error=2e-5):
    peer = peer_session(model)
    for inputs in all_inputs:
        assert_close(engine.run(inputs), peer.run(None, inputs), error)


def test_one_saved_plan_serves_every_shape(device, tmp_path):
    ingot.build(encoder(), device=device, precision="fp32", effort=0).save(tmp_path / "engine")
    engine = ingot.load(tmp_path / "engine")
    matches(engine, encoder(), (sentence(1 + 7 * k % 40, 1 + 37 * k % 300) for k in range(25)))
    matches(engine, encoder(), [sentence(2, 300), sentence(1000, 2)])
    (plan,) = plans(engine)
    assert not plan["specialized"]
    assert plan["inputs"]["x"]["max"][1] == 300
    with pytest.raises(ingot.Error, match=r"'x' of 1x301x32.*'Add_2'"):
        engine.run(sentence(1, 301))


def test_an_open_plan_has_the_steps_of_one_with_ranges(device):
    def steps(**options):
        (plan,) = plans(ingot.build(encoder(), device=device, precision="fp16", effort=0, **options))
        return [step["origins"] for step in plan["steps"]], plan["watches"]

    assert steps() == steps(dims={"batch": (1, 1, 16), "length": (1, 128, 300)})


def test_convolutions_over_a_length_that_the_data_decides_keep_their_kernels(device):
    model = make_model(
        """(float[1,32,n] phones, int64[n] durations) => (float[1,16,?] y)
        <int64 zero = {0}, int64 one = {1}, int64[1] second = {1}> {
          ends = CumSum (durations, zero)  total = ReduceSum <keepdims = 0> (durations)
          times = Range (zero, total, one)
          column = Unsqueeze (times, second)  past = GreaterOrEqual (column, ends)  ones = Cast <to = 7> (past)
          places = ReduceSum <keepdims = 0> (ones, second)  frames = Gather <axis = 2> (phones, places)
          [dense] a = Conv <pads = [3,3]> (frames, dense)
          [depthwise] b = Conv <pads = [1,1], group = 64> (a, depthwise)
          [transposed] y = ConvTranspose <strides = [4], pads = [2,2]> (b, transposed)
        }""",
        dense=(64, 32, 5),
        depthwise=(64, 1, 3),
        transposed=(64, 16, 8),
    )
    engine, rng = ingot.build(model, device=device, precision="fp16", effort=0), np.random.default_rng(0)
    feeds = [{"phones": normal(rng, (1, 32, len(d))), "durations": np.array(d)} for d in ([1], [3, 0, 70], [0, 0])]
    matches(engine, model, feeds[:2], 3e-3)
    np.testing.assert_array_equal(engine.run(feeds[2])["y"], np.zeros((1, 16, 8)))  # from the padding alone
    (plan,) = plans(engine)
    convolutions = [s["summary"] for s in plan["steps"] if {"dense", "depthwise", "transposed"} & set(s["origins"])]
    assert len(convolutions) == 3
    assert device == "cpu" or not any("loops" in summary for summary in convolutions)


def test_memory_stays_flat_over_many_shapes():
    engine = ingot.build(encoder(), device="cpu")

    def resident_after(shapes):
        for batch, length in shapes:
            engine.run(sentence(batch, length))
        return psutil.Process().memory_info().rss

    before = resident_after((batch, length) for batch in (1, 8) for length in range(120, 20, -1))
    assert resident_after((batch, length) for batch in range(2, 8) for length in range(1, 120)) - before < 2 << 20


def test_a_run_outside_the_assumed_range_gets_one_more_plan_for_many_shapes(device):
    engine = ingot.build(dense(), device=device)
    for count in (3, 100, 0, 3, 5000, 0):
        check_dense(engine.context().run({"x": rows(count)}), rows(count))
    assert [plan["specialized"] for plan in plans(engine)] == [False, True]


def test_extents_that_share_a_name_may_differ_and_unnamed_ones_may_broadcast(device):
    for ports in ("float[n,n] a, float[n,n] b", "float[?,?] a, float[?,?] b"):
        model = make_model(f"({ports}) => (float[?,?] y) {{ y = Add (a, b) }}")
        engine, rng = ingot.build(model, device=device), np.random.default_rng(0)
        for shapes in [((4, 4), (4, 4))] + [((n, 5), (m, 5)) for n in (3, 9, 20) for m in (n, 1)]:
            a, b = (normal(rng, shape) for shape in shapes)
            np.testing.assert_array_equal(engine.run({"a": a, "b": b})["y"], a + b)
        assert len(plans(engine)) <= 3


def test_an_input_without_a_rank_gets_a_plan_for_each_rank(device):
    engine = ingot.build(make_model("(float[] x) => (float[] y) { y = Neg (x) }"), device=device)
    for shape in ((3,), (40,), (2, 5), (7, 9), (1,)):
        np.testing.assert_array_equal(engine.run({"x": np.ones(shape, np.float32)})["y"], -np.ones(shape))
    assert len(plans(engine)) == 2


def test_a_long_window_and_a_fixed_multiple_move_the_usual_size(device):
    model = make_model(
        """(float[b,1,t] x) => (float[b,4,?,7] y) <int64[4] sevens = {0,0,-1,7}> {
          frames = Conv <strides = [160]> (x, w)  y = Reshape (frames, sevens)
        }""",
        w=(4, 1, 400),
    )
    engine, rng = ingot.build(model, device=device, precision="fp32", effort=0), np.random.default_rng(0)
    matches(engine, model, ({"x": normal(rng, (b, 1, 240 + 160 * 7 * k))} for b, k in ((1, 1), (3, 2), (2, 50))))
    assert [plan["specialized"] for plan in plans(engine)] == [False]


def test_a_cache_that_starts_empty_and_a_mask_for_all_of_it_share_a_plan(device):
    model = make_model(
        """(float[b,past,8] cache, float[b,n,8] x, float[b,total,1] mask) => (float[b,total,8] y) {
          all = Concat <axis = 1> (cache, x)  y = Mul (all, mask)
        }"""
    )
    engine, rng = ingot.build(model, device=device), np.random.default_rng(0)
    steps = ((0, 5), (5, 1), (6, 1), (900, 3))
    inputs = [
        {"cache": normal(rng, (2, p, 8)), "x": normal(rng, (2, n, 8)), "mask": normal(rng, (2, p + n, 1))}
        for p, n in steps
    ]
    matches(engine, model, inputs)
    assert len(plans(engine)) == 1


def test_samples_give_the_sizes_to_tune_for_also_after_a_rebuild():
    engine = ingot.build(encoder(), device="cpu", precision="fp16", samples=[sentence(3, n) for n in (5, 40, 90)])
    assert plans(engine)[0]["inputs"]["x"]["opt"] == [3, 40, 32]
    engine.run({name: x * 10**5 if name == "x" else x for name, x in sentence(1, 4).items()})
    assert engine.describe()["widened"]
    assert plans(engine)[0]["inputs"]["x"]["opt"] == [3, 40, 32]


def test_an_output_as_long_as_the_data_says(device):
    engine = ingot.build(make_model(DURATIONS), device=device)
    for count, each in ((3, 2), (40, 2500), (9, 0), (200, 30)):
        pitch = np.arange(count, dtype=np.float32)
        y = engine.run({"pitch": pitch, "durations": np.full(count, each)})["y"]
        np.testing.assert_array_equal(y, np.repeat(pitch, each))
    assert len(plans(engine)) == 1


def test_enqueue_takes_any_buffer_that_fits_an_unbounded_result_or_an_allocator():
    context = ingot.build(make_model(DURATIONS), device="cpu").context()
    inputs = {"pitch": np.float32([4, 7]), "durations": np.int64([2, 3])}
    assert context.output_shapes({"pitch": (2,), "durations": (2,)}) == {"y": (1 << 20,)}
    room = np.zeros(6, np.float32)
    context.enqueue(inputs, {"y": room})
    assert (room.tolist(), context.result_shapes()) == ([4, 4, 7, 7, 7, 0], {"y": (5,)})
    with pytest.raises(ingot.Error, match=r"'y': expected a buffer that holds the shape 5, .* found one of 16 bytes"):
        context.enqueue(inputs, {"y": room[:4]})
    given = {}
    context.enqueue(inputs, lambda name, shape, dtype: given.setdefault(name, np.empty(shape, dtype)))
    assert given["y"].tolist() == [4, 4, 7, 7, 7]
    with pytest.raises(ingot.Error, match="'y': expected the allocator to give float32 5, found float32 6"):
        context.enqueue(inputs, lambda *_: room)


def test_an_allocator_serves_known_shapes_too():
    given = {}
    context = ingot.build(dense(), device="cpu").context()
    context.enqueue({"x": rows(3)}, lambda name, shape, dtype: given.setdefault(name, np.empty(shape, dtype)))
    check_dense(given, rows(3))


def test_a_count_is_bounded_by_the_shapes_of_the_run():
    model = make_model("(float[n] x) => (int64[1,?] y) { y = NonZero (x) }")
    assert ingot.build(model, device="cpu").context().output_shapes({"x": (77,)}) == {"y": (1, 77)}


WHOLE = {"x": ((1, 2, 32), (2, 8, 32), (4, 16, 32)), "mask": ((1, 2), (2, 8), (4, 16))}


@pytest.mark.parametrize(
    "options",
    [
        {"dims": {"batch": (1, 2, 4), "length": [2, 8, 16]}},
        {"shapes": {"mask": WHOLE["mask"]}},
        {"shapes": {"m*": WHOLE["mask"], "*": WHOLE["x"]}},
        {"shapes": WHOLE, "dims": {"batch": 9}},
    ],
)
def test_ranges_by_name(options):
    engine = ingot.build(encoder(), device="cpu", **options)
    assert engine.profiles == [WHOLE]
    matches(engine, encoder(), [sentence(4, 16)])
    with pytest.raises(ingot.Error, match="outside the profile"):
        engine.run(sentence(5, 16))


def test_one_dimension_is_bounded_while_another_stays_open():
    engine = ingot.deserialize(ingot.build(encoder(), device="cpu", dims={"batch": 2}).serialize())
    matches(engine, encoder(), [sentence(2, 1), sentence(2, 280)])
    assert len(plans(engine)) == 1
    with pytest.raises(ingot.Error, match=r"expected a shape like \[2, any, 32\], found 3x4x32"):
        engine.run(sentence(3, 4))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dims": {"bach": 1}}, r"dynamic dimensions \('batch', 'length'\), found 'bach'"),
        ({"dims": {"batch": (4, 2, 8)}}, "'batch': expected 0 <= min <= opt <= max, found 4, 2 and 8"),
        ({"dims": {"batch": (1, 8)}}, "'batch': expected one size or"),
        ({"dims": {"batch": 1.5}}, "'batch': expected one size or"),
        ({"dims": {"batch": -1}}, "'batch': expected sizes from 0"),
        ({"shapes": {"z*": (1, 2)}}, r"found some for 'z\*'"),
    ],
)
def test_wrong_names_and_ranges(options, words):
    with pytest.raises(ingot.Error, match=words):
        ingot.build(encoder(), device="cpu", **options)


def test_dim_on_the_command_line(tmp_path):
    onnx.save(encoder(), model := tmp_path / "model.onnx")
    run(PROGRAM, "build", model, "-o", tmp_path / "e", "--dim", "batch=1:2:4", "--dim", "length", "=", "2:8:16")
    assert ingot.load(tmp_path / "e").profiles == [WHOLE]
    assert "late" in run(PROGRAM, "bench", tmp_path / "e", "--dim", "batch=1", status=2)
    for wrong in ("batch", "batch=1:2", "batch=1x2", "batch="):
        assert "--dim: expected NAME=SIZE" in run(PROGRAM, "inspect", model, "--dim", wrong, status=2)
    printed = run(PROGRAM, "bench", model, "--device", "cpu", "--dim", "batch=3", "--duration", "0.01", "--json")
    assert json.loads(printed)["shapes"]["mask"] == [3, 128]


def test_profiles_with_an_open_extent_can_be_checked_and_given_back(device):
    model = make_model("(float[batch,length] x) => (float[batch,length] y) { y = Relu (x) }")
    engine = ingot.build(model, device=device, dims={"batch": (1, 2, 4)})
    assert ingot.check(engine).passed
    assert ingot.build(model, device=device, shapes=engine.profiles).profiles == engine.profiles


def test_bench_times_the_shape_that_the_plan_is_tuned_for(tmp_path):
    onnx.save(encoder(), tmp_path / "model.onnx")
    report = json.loads(
        run(PROGRAM, "bench", tmp_path / "model.onnx", "--device", "cpu", "--duration", "0.01", "--json")
    )
    assert report["shapes"] == {"x": [1, 128, 32], "mask": [1, 128]}


def test_bench_needs_a_shape_for_an_input_without_a_rank(tmp_path):
    onnx.save(make_model("(float[] x) => (float[] y) { y = Neg (x) }"), tmp_path / "model.onnx")
    assert "choose one with --shape x=SHAPE" in run(PROGRAM, "bench", tmp_path / "model.onnx", status=1)
