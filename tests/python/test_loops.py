"""Loop, Scan and the recurrent layers where they cannot be unrolled. `check` runs several shapes on one engine."""

import io

import numpy as np
import onnx
import pytest
import torch

import ingot
from operator_checks import check, make_model, normal, uniform
from random_control import random_program

NO_LIMIT = np.iinfo(np.int64).max


def one_looping_plan(engine):
    """The steps of the engine's only plan, which was built ahead and has a loop."""
    (plan,) = engine.describe()["plans"]
    assert not plan["specialized"]
    assert any(step["summary"].startswith("loop") for step in plan["steps"])
    return plan["steps"]


def waits(engine):
    return sum("waits" in step for step in one_looping_plan(engine))


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-5), ("fp16", 5e-3)])
def test_recurrent_layers_take_any_length_without_a_wait(device, precision, error):
    model = make_model(
        """(float[t,b,4] x) => (float[t,1,b,5] y, float[2,b,3] cell) <int64[3] merged = {0,0,6}> {
          both, , cell = LSTM <direction = "bidirectional", hidden_size = 3, clip = 2.0> (x, w, r, bias)
          swapped = Transpose <perm = [0,2,1,3]> (both)  features = Reshape (swapped, merged)
          y = GRU <hidden_size = 5> (features, gru_w, gru_r, gru_bias)
        }""",
        w=(2, 12, 4),
        r=(2, 12, 3),
        bias=(2, 24),
        gru_w=(1, 15, 6),
        gru_r=(1, 15, 5),
        gru_bias=(1, 30),
    )
    assert waits(check(model, device, {"x": ((1, 1, 4), (9, 3, 4))}, precision=precision, error=error)) == 0


@pytest.mark.parametrize("lengths", [(6, 9), (7, 7)])
def test_recurrent_layer_with_lengths_and_other_activations(device, lengths):
    model = make_model(
        """(float[t,3,4] x, int32[3] lengths) => (float[t,2,3,2] y, float[2,3,2] h) {
          y, h = GRU <direction = "bidirectional", hidden_size = 2, activation_alpha = [0.3, 0.1, 0.8],
                      activations = ["HardSigmoid", "LeakyRelu", "Softsign", "ScaledTanh"],
                      activation_beta = [0.4, 1.5]> (x, w, r, , lengths, first)
        }""",
        w=(2, 6, 4),
        r=(2, 6, 2),
        first=(2, 3, 2),
    )
    ranges = {"x": tuple((length, 3, 4) for length in lengths), "lengths": ((3,), (3,))}
    check(model, device, ranges, draw={"lengths": lambda rng, shape: rng.integers(1, 7, shape, np.int32)})


def test_a_long_fixed_sequence_is_not_unrolled(device):
    model = make_model(
        """(float[3000,1,2] x) => (float[3000,1,1,3] y) { y = RNN <hidden_size = 3, clip = 2.0> (x, w, r) }""",
        w=(1, 3, 2),
        r=(1, 3, 3),
    )
    assert len(one_looping_plan(check(model, device, {"x": ((3000, 1, 2),) * 2}))) < 20


SCAN = """(float[3,t] x) => (float[3] a, float[3] b, float[3,t] trail, float[t,3] before) {
  a, b, trail, before = Scan <num_scan_inputs = 2, scan_input_axes = [1,1], scan_input_directions = [0,1],
                              scan_output_axes = [1,0], scan_output_directions = [1,0],
      body = swap (float[3] p, float[3] q, float[3] ahead, float[3] back)
                  => (float[3] next_p, float[3] next_q, float[3] seen, float[3] old) {
        mixed = Mul (ahead, back)  sum = Add (q, mixed)  next_p = Tanh (sum)  next_q = Identity (p)
        seen = Neg (next_p)  old = Identity (q)
      }> (one, two, x, x)
}"""


def test_scan_whose_states_swap_places(device):
    assert waits(check(make_model(SCAN, one=(3,), two=(3,)), device, {"x": ((3, 1), (3, 11))})) == 0


@pytest.mark.parametrize("shapes", [None, {"x": ((3, 0), (3, 2), (3, 4))}])
def test_scan_of_nothing_gives_its_first_state(device, shapes):
    model = make_model(SCAN, one=np.float32([1, 2, 3]), two=(3,))
    outputs = ingot.build(model, device=device, shapes=shapes).run({"x": np.ones((3, 0), np.float32)})
    np.testing.assert_array_equal(outputs["a"], [1, 2, 3])
    assert (outputs["trail"].shape, outputs["before"].shape) == ((3, 0), (0, 3))


DOUBLING = """(float[n] x) => (float[n] y, float[?,n] trail) <float limit = {20}> {
  first = ReduceMax <keepdims = 0> (x)  go = Less (first, limit)
  y, trail = Loop (most, go, x) <body = twice (int64 i, bool on, float[n] v)
                                        => (bool more, float[n] next, float[n] seen) {
    next = Add (v, v)  seen = Neg (v)  top = ReduceMax <keepdims = 0> (next)  more = Less (top, limit)
  }>
}"""


@pytest.mark.parametrize("most", [6, NO_LIMIT])
def test_loop_that_its_data_ends(device, most):
    scales = iter([0.1, 3, 1e-9, 19, 15])
    draw = {"x": lambda rng, shape: uniform(0.5, 1)(rng, shape) * next(scales)}
    engine = check(make_model(DOUBLING, most=np.int64(most)), device, {"x": ((1,), (40,))}, draw=draw)
    assert waits(engine) == 2
    # Without an iteration, ONNX Runtime does not know the shape of a row.
    never = engine.run({"x": np.float32([1, 500])})
    assert (never["y"].tolist(), never["trail"].shape) == ([1, 500], (0, 2))


def test_the_data_may_count_the_turns_of_a_loop_that_must_be_unrolled(device):
    model = make_model(
        """(float[50] x) => (float[?] y) <float zero = {0}, int64 limit = {10}> {
          mask = Greater (x, zero)  ones = Cast <to = 7> (mask)  count = ReduceSum <keepdims = 0> (ones)
          turns = Mod (count, limit)
          y = Loop (turns, , x) <body = mirror (int64 i, bool on, float[?] v) => (bool more, float[?] longer) {
            more = Identity (on)  negated = Neg (v)  longer = Concat <axis = 0> (v, negated)
          }>
        }"""
    )
    check(model, device, {"x": ((50,), (50,))}, error=0)


def test_a_loop_survives_saving_and_samples(device, tmp_path):
    x = np.float32([0.5, 3])
    model = make_model(DOUBLING, most=np.int64(NO_LIMIT))
    ingot.build(model, device=device, precision="fp16", shapes={"x": (2,)}, samples=[{"x": x}]).save(tmp_path / "e")
    outputs = ingot.load(tmp_path / "e").run({"x": x})
    np.testing.assert_array_equal(outputs["trail"], [-x, -2 * x, -4 * x])


@pytest.mark.parametrize("turns", [3000, pytest.param(70_000, marks=pytest.mark.slow)])
def test_a_loop_that_its_data_ends_collects_and_grows_without_a_bound(device, turns):
    model = make_model(
        """(float[n] x, float[1] end) => (float[?] grown, float[?,n] trail) <float[2] ones = {1, 1}, float one = {1}> {
          go = Constant <value = bool {1}> ()
          last, grown, trail = Loop ("", go, x, ones) <body = count (int64 i, bool on, float[n] v, float[?] so_far)
                                                      => (bool more, float[n] next, float[?] longer, float[n] row) {
            next = Add (v, one)  row = Identity (v)  low = ReduceMin (next)  more = Less (low, end)
            longer = Concat <axis = 0> (so_far, low, low)
          }>
        }"""
    )
    engine = ingot.build(model, device=device)
    for width, count in ((3, 2), (4096, turns), (5, 5000)):  # the slow one collects over 1 GiB
        x = np.arange(width, dtype=np.float32)
        outputs = engine.run({"x": x, "end": np.float32([count])})
        np.testing.assert_array_equal(outputs["grown"], np.repeat(np.r_[1, 1 : count + 1], 2))
        assert np.array_equal(outputs["trail"], x + np.arange(count, dtype=np.float32)[:, None])
    one_looping_plan(engine)


def test_branch_within_a_loop_on_integers(device):
    model = make_model(
        """(int64 start) => (int64 steps) <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 three = {3}> {
          go = Greater (start, one)
          last, steps = Loop ("", go, start, zero) <body = collatz (int64 i, bool on, int64 n, int64 count)
                                                         => (bool more, int64 next, int64 counted) {
            rest = Mod (n, two)  even = Equal (rest, zero)
            next = If (even) <then_branch = down () => (int64 half) { half = Div (n, two) },
                              else_branch = up () => (int64 odd) { tripled = Mul (n, three)  odd = Add (tripled, one) }>
            counted = Add (i, one)  more = Greater (next, one)
          }>
        }"""
    )
    engine = ingot.build(model, device=device)
    assert [engine.run({"start": np.array(n)})["steps"] for n in (1, 6, 27)] == [0, 8, 111]
    one_looping_plan(engine)


def test_trip_count_as_an_input_and_nested_loops_within_a_branch(device):
    model = make_model(
        """(int64 times, float[t,2] x) => (float[2] y) <float[2] zeros = {0,0}, float zero = {0}> {
          mean = ReduceMean <keepdims = 0> (x)  high = Greater (mean, zero)
          y = If (high) <else_branch = skip () => (float[2] same) { same = Identity (zeros) },
                         then_branch = work () => (float[2] done) {
            done = Loop (times, "", zeros) <body = outer (int64 i, bool on, float[2] h) => (bool more, float[2] out) {
              more = Identity (on)
              out = Scan <num_scan_inputs = 1, body = inner (float[2] s, float[2] row) => (float[2] next) {
                moved = MatMul (s, w)  sum = Add (moved, row)  next = Sin (sum)
              }> (h, x)
            }>
          }>
        }""",
        w=(2, 2),
    )
    times, signs = iter([3, 0, 2, 5, 1]), iter([1, 1, -1, 1, 1])
    draw = {"times": lambda *_: np.array(next(times)), "x": lambda rng, s: uniform(0, 1)(rng, s) * next(signs)}
    one_looping_plan(check(model, device, {"times": ((), ()), "x": ((1, 2), (5, 2))}, draw=draw))


def test_loop_appends_to_its_state_as_often_as_the_data_says(device):
    model = make_model(
        """(float[60] x) => (float[?] y) <float zero = {0}, bool go = {1}, int64[1] front = {0}> {
          mask = Greater (x, zero)  kept = Compress (x, mask)  count = Size (kept)
          y = Loop (count, go, none) <body = add (int64 i, bool on, float[?] so_far) => (bool more, float[?] longer) {
            more = Identity (on)  at = Unsqueeze (i, front)  item = Gather (kept, at)
            longer = Concat <axis = 0> (so_far, item, item)
          }>
        }""",
        none=np.float32([]),
    )
    for draw in (normal, uniform(0.1, 1), uniform(-1, 0)):
        check(model, device, {"x": ((60,), (60,))}, draw={"x": draw}, error=0)


def test_crop_and_resize_as_tf2onnx_writes_it(device):
    model = make_model(
        """(float[1,2,h,9] x, float[r,4] boxes) => (float[r,1,2,3,5] y)
        <int64 zero = {0}, int64[4] sizes = {1,2,3,5}, int64[2] halves = {2,2},
         float[2,2] whole = {0,0,1,1}, int64[1] flat = {8}> {
          shape = Shape (boxes)  count = Gather (shape, zero)
          y = Loop (count, "") <body = crop (int64 i, bool on) => (bool more, float[1,2,3,5] patch) {
            more = Identity (on)  box = Gather (boxes, i)  corners = Reshape (box, halves)
            all = Concat <axis = 1> (whole, corners)  region = Reshape (all, flat)
            patch = Resize <mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize"> (x, region, , sizes)
          }>
        }"""
    )
    ranges = {"x": ((1, 2, 4, 9), (1, 2, 12, 9)), "boxes": ((1, 4), (20, 4))}
    assert waits(check(model, device, ranges, draw={"boxes": uniform(-0.1, 1.1)})) == 0


def test_a_loop_without_limits_is_ended_by_its_body_or_refused(device):
    model = make_model(DOUBLING.replace("(most, go, x)", '("", "", x)'))
    check(model, device, {"x": ((1,), (9,))}, draw={"x": uniform(0.5, 30)})
    model = make_model(DOUBLING.replace("(most, go, x)", '("", "", x)').replace("Less (top, limit)", "Identity (on)"))
    with pytest.raises(ingot.Error, match="never ends"):
        ingot.build(model, device=device)


@pytest.mark.parametrize("seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 300))])
def test_random_nests_of_branches_and_loops(device, seed):
    check(random_program(seed), device, {"x": ((1, 3), (7, 3))}, error=1e-4)


class Stacks(torch.nn.Module):
    def forward(self, x):
        totals = []
        total = torch.zeros_like(x[0])
        for row in x.unbind(0):
            total = torch.tanh(total + row)
            totals.append(total)
        return torch.stack(totals, 1)


class StartsFromAScalar(torch.nn.Module):
    def forward(self, x):
        total = torch.zeros(1)
        for i in range(x.size(0)):
            total = total * 0.5 + x[i]
        return total


class KeepsSome(torch.nn.Module):
    def forward(self, x):
        rows = [x[0]]
        for i in range(x.size(0)):
            if bool(x[i].sum() > 0):
                rows.append(x[i] * 2)
        return torch.cat(rows)


class Decodes(torch.nn.Module):
    def forward(self, x):
        tokens = x
        while bool(tokens.abs().sum() < 60):
            tokens = torch.cat([tokens, tokens.mean(0, keepdim=True).abs() + 1])
        return tokens


class Shrinks(torch.nn.Module):
    def forward(self, x):
        left = x.flatten()
        while left.size(0) > 3:
            left = left[left > left.mean()]
        return left


class Windows(torch.nn.Module):
    def forward(self, x):
        total = x[0]
        for i in range(x.size(0)):
            total = total * 0.5 + x[i : i + 2].sum(0)
        return total


class WritesInPlace(torch.nn.Module):
    def forward(self, x):
        y = torch.zeros_like(x)
        for i in range(x.size(0)):
            y[i] = x[i] + y[i - 1]
        return y


class LooksBack(torch.nn.Module):
    def forward(self, x):
        rows = [x[0]]
        for i in range(x.size(0)):
            rows.append(torch.sin(rows[-1] + x[i]))
        return torch.stack(rows)


def scripted(module):
    file = io.BytesIO()
    axes = {"x": {0: "time"}}
    with pytest.warns(DeprecationWarning):
        script = torch.jit.script(module())
        torch.onnx.export(script, (torch.ones(3, 4),), file, input_names=["x"], dynamic_axes=axes, dynamo=False)
    model = onnx.load_from_string(file.getvalue())
    assert "Loop" in {node.op_type for node in model.graph.node}
    return model


@pytest.mark.parametrize("module", [Stacks, StartsFromAScalar, KeepsSome, Decodes, Shrinks, Windows, WritesInPlace])
def test_scripted_loops_need_one_plan(device, module):
    one_looping_plan(check(scripted(module), device, {"x": ((1, 4), (9, 4))}))


def test_a_loop_that_reads_its_list_is_unrolled_for_each_length(device):
    engine = check(scripted(LooksBack), device, {"x": ((1, 4), (5, 4))})
    assert all(plan["specialized"] for plan in engine.describe()["plans"])
    with pytest.raises(ingot.Error, match=r"has to be unrolled, since .* reads a sequence that it carries"):
        ingot.build(scripted(LooksBack), device=device, shapes={"x": (3000, 4)})
