"""Small models of kinds that have broken other runtimes."""

import numpy as np
import onnx
import pytest

import ingot
from isolated import PROGRAM
from operator_checks import check, make_model, normal, uniform
from outside import run

both_precisions = pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-5), ("fp16", 5e-3)])


def test_transposed_convolution_computes_its_output_padding(device):
    model = make_model(
        """(float[1,4,d,h,w] x) => (float[1,2,?,?,?] dense, float[1,6,?,?,?] grouped) {
          dense = ConvTranspose <output_padding = [1,1,1], pads = [1,1,1,1,1,1], strides = [2,2,2]> (x, a)
          grouped = ConvTranspose <group = 2, output_padding = [0,1,0], pads = [0,1,1,0,1,1], strides = [1,2,2]>
                    (x, b, bias)
        }""",
        a=(4, 2, 3, 3, 3),
        b=(4, 3, 1, 3, 3),
        bias=(6,),
    )
    check(model, device, {"x": ((1, 4, 1, 2, 3), (1, 4, 4, 5, 6))})


def test_external_data_is_found_beside_the_model(device, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    x, weights, bias = normal(rng, (2, 7)), normal(rng, (7, 5)), normal(rng, (5,))
    model = make_model("(float[2,7] x) => (float[2,5] y) { y = Gemm (x, w, b) }", w=weights, b=bias)
    (tmp_path / "model").mkdir()
    onnx.save(model, tmp_path / "model/m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    monkeypatch.chdir(tmp_path)
    y = ingot.build("model/m.onnx", device=device, precision="fp32").run({"x": x})["y"]
    np.testing.assert_allclose(y, x @ weights + bias, atol=1e-5)


@both_precisions
def test_attention_mask_of_the_lowest_float(device, precision, error):
    model = make_model(
        """(float[b,t,32] x, int64[b,t] mask) => (float[b,t,32] y)
        <int64[4] heads = {0,0,2,16}, int64[3] merged = {0,0,32}, int64[2] axes = {1,2}, float one = {1},
         float root = {4}> {
          q0 = MatMul (x, wq)  q1 = Reshape (q0, heads)  q = Transpose <perm = [0,2,1,3]> (q1)
          k0 = MatMul (x, wk)  k1 = Reshape (k0, heads)  k = Transpose <perm = [0,2,3,1]> (k1)
          v0 = MatMul (x, wv)  v1 = Reshape (v0, heads)  v = Transpose <perm = [0,2,1,3]> (v1)
          m0 = Unsqueeze (mask, axes)  m1 = Cast <to = 1> (m0)  m2 = Sub (one, m1)  bias = Mul (m2, lowest)
          s0 = MatMul (q, k)  s1 = Div (s0, root)  s2 = Add (s1, bias)  s = Softmax <axis = -1> (s2)
          y0 = MatMul (s, v)  y1 = Transpose <perm = [0,2,1,3]> (y0)  y = Reshape (y1, merged)
        }""",
        wq=(32, 32),
        wk=(32, 32),
        wv=(32, 32),
        lowest=np.finfo(np.float32).min,
    )

    def mask(rng, shape):
        return (np.arange(shape[1]) < rng.integers(1, shape[1], (shape[0], 1))).astype(np.int64)

    ranges = {"x": ((1, 4, 32), (3, 16, 32)), "mask": ((1, 4), (3, 16))}
    check(model, device, ranges, draw={"mask": mask}, precision=precision, error=error)


@both_precisions
def test_spelled_out_layer_norm_whose_squares_exceed_fp16(device, precision, error):
    model = make_model(
        """(float[b,t,32] x) => (float[b,t,16] y) <float two = {2}, float epsilon = {1e-5}> {
          mixed = MatMul (x, a)  sum = Add (x, mixed)
          mean = ReduceMean <axes = [-1]> (sum)  centered = Sub (sum, mean)
          squares = Pow (centered, two)  variance = ReduceMean <axes = [-1]> (squares)
          safe = Add (variance, epsilon)  deviation = Sqrt (safe)  unit = Div (centered, deviation)
          scaled = Mul (unit, gain)  shifted = Add (scaled, bias)  y = MatMul (shifted, b)
        }""",
        opset=13,
        a=(32, 32),
        b=(32, 16),
        gain=(32,),
        bias=(32,),
    )
    draw = {"x": lambda rng, shape: 1000 * normal(rng, shape)}
    check(model, device, {"x": ((1, 1, 32), (3, 16, 32))}, draw=draw, precision=precision, error=error)


@both_precisions
def test_raw_sensor_counts_do_not_overflow(device, precision, error):
    model = make_model(
        """(float[1,1,h,w] counts) => (float[1,2,h,w] y) {
          features = Conv <pads = [1,1,1,1]> (counts, a)  unit = InstanceNormalization (features, gain, bias)
          positive = Relu (unit)  y = Conv <pads = [1,1,1,1]> (positive, b)
        }""",
        a=(8, 1, 3, 3),
        b=(2, 8, 3, 3),
        gain=(8,),
        bias=(8,),
    )
    draw = {"counts": lambda rng, shape: rng.integers(0, 65536, shape).astype(np.float32)}
    samples = [{"counts": draw["counts"](np.random.default_rng(7), (1, 1, 16, 16))}]
    ranges = {"counts": ((1, 1, 16, 16), (1, 1, 40, 48))}
    check(model, device, ranges, draw=draw, precision=precision, error=error, samples=samples)


@both_precisions
def test_raw_counts_with_a_sample_that_needs_no_resizing(device, precision, error):
    model = make_model(
        """(float[1,1,h,w] counts) => (float[1,3,16,16] y) <int64[4] sizes = {1,1,16,16}> {
          resized = Resize <mode = "linear"> (counts, , , sizes)  features = Conv <pads = [1,1,1,1]> (resized, a)
          y = InstanceNormalization (features, gain, bias)
        }""",
        a=3 * normal(np.random.default_rng(3), (3, 1, 3, 3)),
        gain=(3,),
        bias=(3,),
    )
    draw = {"counts": lambda rng, shape: uniform(0, 1e5)(rng, shape).clip(0, 65535)}
    samples = [{"counts": draw["counts"](np.random.default_rng(7), (1, 1, 16, 16))}]
    ranges = {"counts": ((1, 1, 12, 16), (1, 1, 30, 36))}
    check(model, device, ranges, draw=draw, precision=precision, error=error, samples=samples)


def test_rotary_angles_of_far_positions(device):
    model = make_model(
        """(float[t,8] x, int64[t,1] places) => (float[t,8] y) {
          real = Cast <to = 1> (places)  angles = MatMul (real, frequencies)  turn = Cos (angles)
          q = MatMul (x, w)  y = Mul (q, turn)
        }""",
        w=(8, 8),
        frequencies=np.logspace(0, -3.5, 8, dtype=np.float32)[None],
    )
    draw = {"places": lambda rng, shape: rng.integers(3000, 9000, shape)}
    check(model, device, {"x": ((1, 8), (24, 8)), "places": ((1, 1), (24, 1))}, draw=draw, precision="fp16", error=5e-3)


def test_log_of_a_picked_probability(device):
    model = make_model(
        """(float[b,16] x, int64[b,1] targets) => (float[b,1] y) {
          logits = MatMul (x, w)  shares = Softmax (logits)  picked = GatherElements <axis = 1> (shares, targets)
          y = Log (picked)
        }""",
        w=1.5 * normal(np.random.default_rng(3), (16, 50)),
    )
    draw = {"targets": lambda rng, shape: rng.integers(0, 50, shape)}
    ranges = {"x": ((4, 16), (32, 16)), "targets": ((4, 1), (32, 1))}
    check(model, device, ranges, draw=draw, precision="fp16", error=5e-3)


def test_boxes_that_are_moved_apart_by_class(device):
    model = make_model(
        """(float[1,n,4] boxes, float[1,1,n] scores, int64[1,n,1] classes) => (int64[?,3] kept)
        <float side = {640}, int64[1] limit = {100}, float[1] overlap = {0.5}> {
          corners = MatMul (boxes, w)  real = Cast <to = 1> (classes)  offsets = Mul (real, side)
          moved = Add (corners, offsets)  kept = NonMaxSuppression (moved, scores, limit, overlap)
        }""",
        w=np.float32([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]),
    )
    draw = {"boxes": uniform(20, 40), "classes": lambda rng, shape: rng.integers(77, 80, shape)}
    ranges = {
        "boxes": ((1, 18, 4), (1, 72, 4)),
        "scores": ((1, 1, 18), (1, 1, 72)),
        "classes": ((1, 18, 1), (1, 72, 1)),
    }
    check(model, device, ranges, draw=draw, precision="fp16", error=0)


def test_branches_differ_in_rank_or_width(device):
    model = make_model(
        """(float[b,1,6] x) => (float[b,6] rows, float[b,?] y) <int64[1] one = {1}, float zero = {0}> {
          shape = Shape (x)  extent = Gather (shape, one)  single = Equal (extent, one)
          rows = If (single) <then_branch = drop () => (float[b,6] a) { a = Squeeze (x, one) },
                              else_branch = leave () => (float[b,1,6] c) { c = Identity (x) }>
          mean = ReduceMean <keepdims = 0> (x)  high = Greater (mean, zero)
          chosen = If (high) <then_branch = shrink () => (float[b,2] narrow) { narrow = MatMul (rows, w) },
                              else_branch = grow () => (float[b,12] wide) { wide = Concat <axis = 1> (rows, rows) }>
          y = Tanh (chosen)
        }""",
        w=(6, 2),
    )
    signs = iter([1, -1, -1, 1, -1])
    check(model, device, {"x": ((1, 1, 6), (5, 1, 6))}, draw={"x": lambda *a: uniform(0, 1)(*a) * next(signs)})


def test_an_input_can_be_an_output(device):
    model = make_model(
        """(float[b,7] x, float[b,7] state) => (float[b,7] y, float[b,7] state, float[b,7] copy) {
          sum = Add (x, state)  y = Relu (sum)  copy = Identity (x)
        }"""
    )
    check(model, device, dict.fromkeys(["x", "state"], ((1, 7), (4, 7))), error=0)


def test_max_pool_with_ceil_mode(device):
    model = make_model(
        """(float[1,3,h,w] x) => (float[1,3,?,?] overhang, float[1,3,?,?] two, float[1,3,?,?] three) {
          overhang = MaxPool <ceil_mode = 1, kernel_shape = [3,3], strides = [2,2]> (x)
          two = MaxPool <ceil_mode = 1, kernel_shape = [2,2], pads = [1,1,1,1], strides = [2,2]> (x)
          three = MaxPool <ceil_mode = 1, kernel_shape = [3,3], pads = [1,1,1,1], strides = [3,3]> (x)
        }""",
        opset=22,
    )
    draw = {"x": lambda rng, shape: normal(rng, shape) - 9}
    check(model, device, {"x": ((1, 3, 5, 6), (1, 3, 13, 14))}, draw=draw, error=0)


def test_odd_tensor_names_stay_distinct(device):
    model = make_model(
        """(float[b,5] "serving/x:0", float[b,5] "onnx::Add_1")
        => (float[b,5] "/head/Add_0", float[b,5] "größe/出力:0") {
          "block/0" = Add ("serving/x:0", "onnx::Add_1")  "block:0" = Sub ("serving/x:0", "onnx::Add_1")
          "block.0" = Mul ("block/0", "block:0")  block_0 = Tanh ("block:0")
          "/head/Add_0" = Add ("block.0", block_0)  "größe/出力:0" = Sub ("block/0", block_0)
        }"""
    )
    check(model, device, dict.fromkeys(["serving/x:0", "onnx::Add_1"], ((1, 5), (6, 5))))


def test_quantized_convolution_with_zero_points_and_saturation(device):
    rng = np.random.default_rng(0)
    scales = np.float32([2**-7, 2**-9, 2**-8, 2**-10])  # powers of two make every sum exact
    model = make_model(
        """(float[2,3,9,9] x) => (float[2,4,9,9] y)
        <float x_scale = {0.03125}, uint8 x_zero = {101}, float y_scale = {0.03125}, uint8 y_zero = {140}> {
          xq = QuantizeLinear (x, x_scale, x_zero)  xd = DequantizeLinear (xq, x_scale, x_zero)
          wd = DequantizeLinear <axis = 0> (w, w_scale)  bd = DequantizeLinear <axis = 0> (b, b_scale)
          sums = Conv <pads = [1,1,1,1]> (xd, wd, bd)
          yq = QuantizeLinear (sums, y_scale, y_zero)  y = DequantizeLinear (yq, y_scale, y_zero)
        }""",
        w=rng.integers(-127, 128, (4, 3, 3, 3), np.int8),
        b=rng.integers(-3000, 3000, 4, np.int32),
        w_scale=scales,
        b_scale=scales / 32,
    )
    check(model, device, {"x": ((2, 3, 9, 9), (2, 3, 9, 9))}, error=0)


def test_reshape_copies_and_infers_extents(device):
    model = make_model(
        """(float[b,4,6] x) => (float[b,24] flat, float[b,3,5] y)
        <int64[4] a = {0,0,-1,3}, int64[2] c = {0,-1}, int64[2] d = {-1,8}, int64[2] e = {-1,5}> {
          split = Reshape (x, a)  swapped = Transpose <perm = [0,2,1,3]> (split)  flat = Reshape (swapped, c)
          rows = Reshape <allowzero = 1> (flat, d)  mixed = MatMul (rows, w)
          batch = Shape <end = 1> (x)  shape = Concat <axis = 0> (batch, e)  y = Reshape <allowzero = 1> (mixed, shape)
        }""",
        w=(8, 5),
    )
    check(model, device, {"x": ((1, 4, 6), (8, 4, 6))})


@pytest.mark.parametrize(
    ("mode", "coordinates"),
    [("linear", "half_pixel"), ("linear", "align_corners"), ("cubic", "pytorch_half_pixel"), ("nearest", "asymmetric")],
)
def test_resize_by_ratios_that_are_not_whole(device, mode, coordinates):
    model = make_model(
        f"""(float[1,2,h,w] x) => (float[1,2,11,13] y) <int64[4] sizes = {{1,2,11,13}}> {{
          y = Resize <mode = "{mode}", coordinate_transformation_mode = "{coordinates}", nearest_mode = "floor">
              (x, , , sizes)
        }}"""
    )
    check(model, device, {"x": ((1, 2, 4, 5), (1, 2, 18, 20))})


@pytest.mark.parametrize(
    ("start", "end", "step"), [(1, 2**63 - 1, 1), (0, 2**63 - 1, 2), (-1, 1 - 2**63, -1), (-2, -(2**63), -3)]
)
def test_slice_to_the_limits_of_int64(device, start, end, step):
    text = "(float[b,n,5] x) => (float[b,?,5] y) { y = Slice (x, start, end, axis, step) }"
    model = make_model(text, start=[start], end=[end], axis=[1], step=[step])
    check(model, device, {"x": ((1, 2, 5), (3, 12, 5))}, error=0)


def test_uint8_image_is_reordered_before_its_cast(device):
    model = make_model(
        """(uint8[b,12,14,3] image) => (float[b,4,10,12] y) <int64[3] order = {2,1,0}, float white = {255}> {
          rgb = Gather <axis = 3> (image, order)  planes = Transpose <perm = [0,3,1,2]> (rgb)
          real = Cast <to = 1> (planes)  unit = Div (real, white)  y = Conv (unit, w)
        }""",
        w=(4, 3, 3, 3),
    )
    draw = {"image": lambda rng, shape: rng.integers(0, 256, shape, np.uint8)}
    check(model, device, {"image": ((1, 12, 14, 3), (3, 12, 14, 3))}, draw=draw)


def test_a_mask_of_one_row_broadcasts_against_the_rows_that_a_filter_keeps(device):
    model = make_model(
        """(float[n] scores, float[n,2] rows, bool[m,2] mask) => (float[?,2] y) <float zero = {0}> {
          keep = Greater (scores, zero)  kept = Compress <axis = 0> (rows, keep)  y = Where (mask, kept, zero)
        }"""
    )
    rows = np.arange(80, dtype=np.float32).reshape(40, 2)
    for dims in ({}, {"m": (1, 1, 9)}, {"m": (1, 5, 9)}):
        engine = ingot.build(model, device=device, dims=dims)
        for kept, mask_rows in ((4, 1), (4, 4), (1, 1), (9, 9), (7, 1)):
            mask = np.arange(2 * mask_rows).reshape(-1, 2) % 3 == 0
            y = engine.run({"scores": np.float32(np.arange(40) < kept), "rows": rows, "mask": mask})["y"]
            np.testing.assert_array_equal(y, np.where(mask, rows[:kept], 0))


def test_a_squeeze_without_axes_of_one_hit_or_several(device):
    model = make_model(
        """(float[n] scores, float[n,4] boxes) => (float[?,4] y) <float zero = {0}, int64[2] rows = {-1,4}> {
          keep = Greater (scores, zero)  hits = NonZero (keep)  column = Transpose (hits)  index = Squeeze (column)
          picked = Gather (boxes, index)  y = Reshape (picked, rows)
        }"""
    )
    engine, boxes = ingot.build(model, device=device), np.arange(160, dtype=np.float32).reshape(40, 4)
    for hits in ([3, 9], [5], []):
        scores = np.isin(np.arange(40), hits).astype(np.float32)
        np.testing.assert_array_equal(engine.run({"scores": scores, "boxes": boxes})["y"], boxes[hits])


def test_an_initializer_that_is_an_input_is_its_default(device, tmp_path):
    model = make_model(
        "(float[n,2] x, float[1] scale, float[2] shift) => (float[n,2] y) { z = Mul (x, scale)  y = Add (z, shift) }",
        scale=np.float32([2]),
        shift=np.float32([10, 20]),
    )
    engine = ingot.deserialize(ingot.build(model, device=device).serialize())
    assert [[port.name for port in ports] for ports in (engine.inputs, engine.optional_inputs)] == [
        ["x"],
        ["scale", "shift"],
    ]
    x, context = np.float32([[1, 2], [3, 4]]), engine.context()
    for given in ({}, {"scale": [3]}, {}, {"scale": [5]}, {"shift": [0, 1]}, {"scale": [0], "shift": [7, 7]}):
        y = context.run({"x": x} | {name: np.float32(value) for name, value in given.items()})["y"]
        np.testing.assert_array_equal(y, x * given.get("scale", 2) + given.get("shift", [10, 20]))
    with pytest.raises(ingot.Error, match="input 'scale': expected the shape 1, found 2"):
        context.run({"x": x, "scale": x[0]})

    engine.save(tmp_path / "engine")
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "scale.npy", [4.0])
    inputs = ("--input", tmp_path / "x.npy", "--input", f"scale={tmp_path}/scale.npy")
    np.savez(tmp_path / "both.npz", x=x, scale=[5.0])
    run(PROGRAM, "run", tmp_path / "engine", "--input", tmp_path / "both.npz", "--output-dir", tmp_path / "both")
    np.testing.assert_array_equal(np.load(tmp_path / "both" / "y.npy"), x * 5 + [10, 20])
    run(PROGRAM, "run", tmp_path / "engine", *inputs, "--output-dir", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 4 * x + [10, 20])
