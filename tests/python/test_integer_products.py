"""MatMulInteger, ConvInteger and the QLinear operators: exact, and on 8-bit kernels."""

import itertools
import sys

import numpy as np
import pytest
import torch

import ingot
from operator_checks import assert_close, make_model, normal, peer_session
from outside import run

TYPES = list(itertools.product([np.uint8, np.int8], repeat=2))


def codes(rng, dtype, shape=()):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def zero_points(rng, dtype, count):
    return (rng.integers(-32, 32, count) + (128 if dtype == np.uint8 else 0)).astype(dtype)


def products(engine):
    """The summaries of their steps."""
    return [step["summary"] for step in engine.describe()["plans"][0]["steps"] if step["operations"] > 0]


def assert_on_bytes(engine):
    assert products(engine)
    assert all("int8" in summary for summary in products(engine)), products(engine)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(("left", "right"), TYPES)
@pytest.mark.parametrize(("depth", "columns"), [(7, 5), (64, 96), (301, 250)])
def test_matrix_products_are_exact(device, precision, left, right, depth, columns):
    rng = np.random.default_rng(depth)
    w, w_zero = codes(rng, right, (depth, columns)), zero_points(rng, right, columns)
    name = left.__name__
    model = make_model(
        f"({name}[b,n,{depth}] x, {name} zero) => (int32[b,n,{columns}] y){{ y = MatMulInteger (x, w, zero, w_zero) }}",
        w=w,
        w_zero=w_zero,
    )
    engine = ingot.build(model, device=device, precision=precision, effort=0)
    for rows in ((1, 1), (2, 13), (3, 130)):
        x, zero = codes(rng, left, (*rows, depth)), codes(rng, left)
        x[0, 0] = np.iinfo(left).max  # pairs of such products saturate 16 bits
        wanted = (x.astype(np.int32) - zero) @ (w.astype(np.int32) - w_zero)
        np.testing.assert_array_equal(engine.run({"x": x, "zero": np.asarray(zero)})["y"], wanted, strict=True)
    assert_on_bytes(engine)


def test_they_are_exact_without_vnni_too():
    test = f"{__file__}::test_matrix_products_are_exact"
    limited = ("env", "ONEDNN_MAX_CPU_ISA=AVX2")
    assert " passed" in run(*limited, sys.executable, "-m", "pytest", "-q", test, "-k", "cpu and fp32")


def test_sums_that_a_float_cannot_hold_stay_exact(device):
    w = np.full((3000, 32), 127, np.int8)
    model = make_model("(uint8[n,3000] x) => (int32[n,32] y) { y = MatMulInteger (x, w) }", w=w)
    x = np.full((2, 3000), 255, np.uint8)
    x[0, 0] = 254
    np.testing.assert_array_equal(ingot.build(model, device=device).run({"x": x})["y"], x.astype(np.int32) @ w)


def test_two_activations_and_a_zero_point_for_each_row(device):
    model = make_model(
        """(uint8[b,n,64] x, int8[b,64,9] other, uint8[b,n,1] zeros) => (int32[b,n,9] y, int32[b,n,32] z) {
          y = MatMulInteger (x, other)  z = MatMulInteger (x, w, zeros)
        }""",
        w=(w := codes(rng := np.random.default_rng(0), np.int8, (64, 32))),
    )
    x, other, zeros = codes(rng, np.uint8, (2, 5, 64)), codes(rng, np.int8, (2, 64, 9)), codes(rng, np.uint8, (2, 5, 1))
    outputs = ingot.build(model, device=device, precision="fp16").run({"x": x, "other": other, "zeros": zeros})
    assert_close(outputs, [x.astype(np.int32) @ other, (x.astype(np.int32) - zeros) @ w], 0)


@pytest.mark.parametrize(("left", "right"), TYPES)
@pytest.mark.parametrize(("groups", "stride"), [(1, 1), (1, 2), (32, 1), (4, 1)])
def test_convolutions_are_exact(device, left, right, groups, stride):
    rng = np.random.default_rng(groups)
    w, w_zero = codes(rng, right, (32, 32 // groups, 3, 3)), zero_points(rng, right, 32)
    name = left.__name__
    model = make_model(
        f"""({name}[b,32,h,w] x, {name} zero) => (int32[b,32,?,?] y) {{
          y = ConvInteger <pads = [1,1,1,1], group = {groups}, strides = [{stride},{stride}]> (x, k, zero, k_zero)
        }}""",
        k=w,
        k_zero=w_zero,
    )
    engine = ingot.build(model, device=device, effort=0)
    for shape in ((1, 32, 1, 2), (2, 32, 17, 20)):
        x, zero = codes(rng, left, shape), codes(rng, left)
        operands = x.astype(np.float64) - zero, w.astype(np.float64) - w_zero[:, None, None, None]
        wanted = torch.conv2d(*map(torch.from_numpy, operands), stride=stride, padding=1, groups=groups).numpy()
        np.testing.assert_array_equal(engine.run({"x": x, "zero": np.asarray(zero)})["y"], wanted)
    if groups == 1:
        assert_on_bytes(engine)


@pytest.mark.parametrize("precision", ["tf32", "fp16"])
def test_a_dynamically_quantized_layer(device, precision):
    rng = np.random.default_rng(0)
    model = make_model(
        """(float[b,n,1536] x) => (float[b,n,64] y) {
          q, scale, zero = DynamicQuantizeLinear (x)  sums = MatMulInteger (q, w, zero, w_zero)
          real = Cast <to = 1> (sums)  both = Mul (scale, w_scale)  y = Mul (real, both)
        }""",
        w=codes(rng, np.int8, (1536, 64)),
        w_zero=np.zeros(64, np.int8),
        w_scale=rng.uniform(0.001, 0.002, 64).astype(np.float32),
    )
    engine, inputs = ingot.build(model, device=device, precision=precision, effort=0), {"x": normal(rng, (2, 9, 1536))}
    low, high = inputs["x"].min(), inputs["x"].max()
    scale = (high - low) / np.float32(255)
    weights = {
        t.name: np.frombuffer(t.raw_data, np.int8 if t.data_type == 3 else np.float32) for t in model.graph.initializer
    }
    steps = np.clip(np.round(inputs["x"] / scale) + np.round(-low / scale), 0, 255) - np.round(-low / scale)
    wanted = steps.astype(np.float64) @ weights["w"].reshape(1536, 64) * scale * weights["w_scale"]
    assert_close(engine.run(inputs), [wanted.astype(np.float32)], 1e-5 if precision == "tf32" else 5e-3)
    assert_on_bytes(engine)


def test_qlinear_layers(device):
    rng = np.random.default_rng(0)
    model = make_model(
        """(uint8[b,16,h,w] x) => (uint8[b,32,h,w] y, uint8[b,h,w,16] z)
        <float s = {0.02}, float t = {0.5}, uint8 zero = {117}, int8 none = {0}> {
          y = QLinearConv <pads = [1,1,1,1]> (x, s, zero, k, s, none, t, zero, bias)
          last = Transpose <perm = [0,2,3,1]> (x)  z = QLinearMatMul (last, s, zero, m, s, none, t, zero)
        }""",
        k=codes(rng, np.int8, (32, 16, 3, 3)) // 2,  # ONNX Runtime may saturate on larger ones
        m=codes(rng, np.int8, (16, 16)) // 2,
        bias=rng.integers(-9999, 9999, 32, np.int32),
    )
    engine, inputs = ingot.build(model, device=device, effort=0), {"x": codes(rng, np.uint8, (2, 16, 9, 11))}
    for got, wanted in zip(engine.run(inputs).values(), peer_session(model).run(None, inputs), strict=True):
        assert np.abs(got.astype(int) - wanted).max() <= 1
        assert np.mean(got != wanted) < 1e-3
    assert_on_bytes(engine)
