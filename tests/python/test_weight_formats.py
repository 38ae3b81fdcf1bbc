"""Weight-only quantization."""

import re

import numpy as np
import onnx
import pytest

import ingot
from operator_checks import make_model, normal, peer_session

TEXT = """(float[n,256] x) => (float[n,256] y)
  { [up] a = MatMul (x, w)  b = Relu (a)  [down] y = Gemm <transB = 1> (b, v) }"""
FEED = {"x": normal(np.random.default_rng(0), (3, 256))}


def error_of(engine, model):
    expected = peer_session(model).run(None, FEED)[0]
    return np.linalg.norm(engine.run(FEED)["y"] - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("precision", ["tf32", "fp16"])
@pytest.mark.parametrize(("weights", "bits", "error"), [("int8", 8.1, 0.01), ("int4", 5, 0.12)])
def test_weights_take_fewer_bits_at_the_cost_that_is_reported(
    device, precision, weights, bits, error, messages, tmp_path
):
    model = make_model(TEXT, w=(256, 512), v=(256, 512))
    ingot.build(model, device=device, precision=precision, weights=weights, effort=0).save(tmp_path / "engine")
    (reported,) = [float(found[1]) for m in messages if (found := re.search(r"are off by ([\d.]+)%", m))]
    engine = ingot.load(tmp_path / "engine")
    assert engine.describe()["weights"] == weights
    assert 8 * engine.describe()["weight_bytes"] / (2 * 256 * 512) == pytest.approx(bits, abs=0.1)
    assert error_of(engine, model) == pytest.approx(error, rel=0.25)
    assert error_of(engine, model) == pytest.approx(2**0.5 * reported / 100, rel=0.25)


@pytest.mark.parametrize("precision", ["tf32", "fp16"])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(("kind", "block"), [("INT4", 32), ("UINT4", 64), ("INT8", 416), ("UINT8", 96)])
def test_few_rows_meet_every_kind_of_code(device, precision, transposed, has_zeros, kind, block):
    random, depth, columns = np.random.default_rng(0), 416, 1120
    levels = 2 ** int(kind[-1])
    low = 0 if kind[0] == "U" else -levels // 2
    codes = random.integers(low, low + levels, (depth, columns))
    scales = random.uniform(0.5, 1, (-(-depth // block), columns)).astype(np.float32) / levels
    zeros = random.integers(low, low + levels, scales.shape) * has_zeros
    weights = (codes - zeros.repeat(block, 0)[:depth]) * scales.repeat(block, 0)[:depth]

    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
      g (float[n,{depth}] x) => (float[n,{columns}] y) {{
        w = DequantizeLinear <axis = {int(transposed)}, block_size = {block}> (codes, scales{", zeros" * has_zeros})
        y = Gemm <transB = {int(transposed)}> (x, w) }}""")
    for name, array in {"codes": codes, "scales": scales, "zeros": zeros}.items():
        dtype = onnx.TensorProto.FLOAT if name == "scales" else getattr(onnx.TensorProto, kind)
        stored = (array.T if transposed else array).astype(onnx.helper.tensor_dtype_to_np_dtype(dtype), order="C")
        model.graph.initializer.append(onnx.numpy_helper.from_array(stored, name))
    engine = ingot.build(model, device=device, precision=precision, effort=0, dims={"n": (1, 2, 9)})
    for rows in (1, 2, 9):
        x = normal(random, (rows, depth))
        error = np.linalg.norm(engine.run({"x": x})["y"] - x @ weights) / np.linalg.norm(x @ weights)
        assert error < (1e-6 if (device, precision) == ("cpu", "tf32") else 1e-3)


def test_pinned_nodes_and_weights_that_are_not_finite_stay_as_they_are():
    weights = normal(np.random.default_rng(1), (256, 512))
    weights[0, 0] = -np.inf
    model = make_model(TEXT, w=weights, v=(256, 512))
    engine = ingot.build(model, device="cpu", weights="int4", layer_precisions={"down": "fp32"})
    feed = {"x": np.abs(FEED["x"])}
    np.testing.assert_allclose(engine.run(feed)["y"], peer_session(model).run(None, feed)[0], atol=1e-3)


def test_check_measures_the_cost_against_the_float_weights():
    engine = ingot.build(make_model(TEXT, w=(256, 512), v=(256, 512)), device="cpu", weights="int4")
    assert ingot.check(engine, samples=[FEED]).passed
    assert not ingot.check(engine, samples=[FEED], tolerance=0.05).passed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "int3"}, "int8 or int4, found 'int3'"),
        ({"weights": "int4", "precision": "int8"}, "floating precision"),
    ],
)
def test_other_weights_are_refused(options, message):
    with pytest.raises(ingot.Error, match=message):
        ingot.build(make_model(TEXT, w=(256, 512), v=(256, 512)), device="cpu", **options)
