"""ONNX Runtime's quantized operators, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import ingot
from operator_checks import assert_close, check_node, microsoft_node, peer_results, peer_session, run_node


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def scales(*shape):
    return np.abs(floats(*shape)) / 20 + np.float32(0.01)


def codes(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(256, size=shape).astype(dtype)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("depth", [96, 70])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("constants", [(1, 2, 3, 5), ()], ids=["weights", "inputs"])
def test_a_product_with_few_bits(bits, depth, has_zeros, constants, device):
    zeros = codes(24, -(-3 * bits // 8)) if has_zeros else None
    inputs = [floats(2, 3, depth), codes(24, 3, 4 * bits), scales(24, 3), zeros, None, floats(24)]
    check_node(device, "MatMulNBits", inputs, constants=constants, K=depth, N=24, bits=bits, block_size=32)


@pytest.mark.parametrize("blocks", [None, np.int32(np.arange(64) % 2)], ids=["in_order", "reordered"])
def test_a_product_with_float_zero_points(blocks, device):
    inputs = [floats(3, 64), codes(8, 2, 16), scales(16), floats(16) + 8, blocks]
    check_node(device, "MatMulNBits", inputs, constants=range(1, 5), K=64, N=8, block_size=32)


def test_weights_of_4_bits_stay_so_in_a_saved_engine(device, tmp_path):
    node = "MatMulNBits", [floats(2, 1024), codes(512, 32, 16), scales(512, 32)]
    options = {"constants": (1, 2), "K": 1024, "N": 512, "block_size": 32}
    model, feed = microsoft_node(*node, **options)
    ingot.build(model, device=device, precision="fp32" if device == "cpu" else "fp16").save(tmp_path / "e.ingot")
    engine = ingot.load(tmp_path / "e.ingot", device=device)
    assert_close(engine.run(feed), peer_results(*node, **options), 1e-5 if device == "cpu" else 2e-3)
    assert engine.describe()["weight_bytes"] < 512 * 1024


def test_weights_of_another_size_are_named():
    with pytest.raises(ingot.Error, match="for the weights"):
        run_node("cpu", "MatMulNBits", [floats(2, 64), codes(8, 2, 8), scales(16)], K=64, N=8, block_size=32)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_a_product_with_bitsandbytes_weights(quant_type, device):
    weights = [codes(116), scales(15)]
    options = {"constants": (1, 2), "K": 33, "N": 7, "block_size": 16, "quant_type": quant_type}
    check_node(device, "MatMulBnb4", [floats(2, 3, 33), *weights], **options)
    # ONNX Runtime's own result without `transB` can hold NaN.
    matrix = peer_results("MatMulBnb4", [np.eye(33, dtype=np.float32), *weights], **options)[0].T
    found = run_node(device, "MatMulBnb4", [floats(3, 7), *weights], transB=0, **options)
    assert_close(found, [floats(3, 7) @ matrix], 1e-5)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_a_gather_from_packed_bytes(bits, has_zeros, device):
    zeros = codes(9, -(-3 * bits // 8)) if has_zeros else None
    inputs = [codes(9, 6 * bits), np.int64([[8, 0], [-2, 3]]), scales(9, 3), zeros]
    check_node(device, "GatherBlockQuantized", inputs, constants=(0, 2, 3), bits=bits, block_size=16)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("gather_axis", [0, 1, 2])
def test_a_gather_from_4_bit_types(dtype, gather_axis, device):
    inputs = [codes(4, 40, 6, dtype=dtype), np.int32([3, -1]), scales(4, 3, 6), codes(4, 3, 6, dtype=dtype)]
    check_node(device, "GatherBlockQuantized", inputs, constants=(0, 2, 3), gather_axis=gather_axis, block_size=16)


def test_a_gather_out_of_range_gives_zeros(device):
    inputs = [codes(9, 8), np.int64([9, -10, 1]), scales(9, 1)]
    y = run_node(device, "GatherBlockQuantized", inputs, constants=(0, 2), block_size=16)["y0"]
    assert y.any(1).tolist() == [False, False, True]


@pytest.mark.parametrize("columns", [(), (6,)], ids=["per_tensor", "per_column"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_integer_products_with_float_results(columns, dtype, device):
    weights, steps, zeros = codes(20, 6, dtype=dtype) // 2, scales(*columns), codes(*columns, dtype=dtype) // 4
    check_node(device, "DynamicQuantizeMatMul", [floats(2, 3, 20), weights, steps, zeros, floats(6)], constants=(1, 2))
    inputs = [codes(2, 3, 20), weights, np.float32(0.1), steps, np.uint8(100), zeros, floats(6)]
    check_node(device, "MatMulIntegerToFloat", inputs, constants=(1, 3, 5))
    inputs = [codes(20, 3), np.float32(0.1), np.uint8(100), weights.T, steps, zeros, codes(6, dtype=np.int32)]
    check_node(device, "QGemm", inputs, constants=range(1, 7), transA=1, transB=1, alpha=0.5)


def test_a_quantized_embedding(device):
    ids, kinds = np.int32([[3, 0, 8, 1]]), np.int32([[0, 0, 1, 1]])
    weights = [codes(9, 16), codes(5, 16), codes(2, 16), *codes(2, 16)]
    model, feed = microsoft_node(
        "QEmbedLayerNormalization", [ids, kinds, *weights, 1 - kinds, *scales(5), *codes(5)], 2
    )
    model.graph.output[1].type.tensor_type.elem_type = onnx.TensorProto.INT32
    assert_close(ingot.build(model, device=device).run(feed), peer_session(model).run(None, feed), 1e-5)


def levels(dtype, *shape, scale=0.03):
    """Codes with their scale and zero point."""
    return [codes(*shape, dtype=dtype), np.float32(scale), dtype(100 if dtype is np.uint8 else -7)]


def on_levels(t):
    """Operators with their inputs and attributes, for codes of the type `t`."""
    x, out, unit = levels(t, 2, 5, 6, 7), levels(t, scale=0.047)[1:], [np.float32(1 / 256), t(np.iinfo(t).min)]
    pool = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}
    return [
        ("QLinearAdd", [*x, *levels(t, 6, 1, scale=0.011), *out], {}),
        ("QLinearMul", [*x, *levels(t, 7, scale=0.011), *out], {}),
        ("QLinearSigmoid", [*x, *unit], {}),
        ("QLinearLeakyRelu", [*x, *out], {"alpha": 0.2}),
        ("QLinearSoftmax", [*x, *unit], {"axis": 1, "opset": 13}),
        ("QLinearSoftmax", [*x, *unit], {"axis": 2, "opset": 11}),
        ("QLinearConcat", [*out, *x, *levels(t, 2, 1, 6, 7, scale=0.05)], {"axis": 1}),
        ("QLinearWhere", [floats(6, 7) > 0, *x, *levels(t, 7, scale=0.02), *out], {}),
        ("QLinearAveragePool", [*x, *out], pool),
        ("QLinearAveragePool", [*x, *out], pool | {"channels_last": 1, "count_include_pad": 1}),
        ("QLinearGlobalAveragePool", [*x, *out], {}),
        ("QLinearGlobalAveragePool", [*x, *out], {"channels_last": 1}),
        ("QGemm", [*levels(t, 30, 20), *levels(t, 20, 9, scale=0.002), None, *out], {}),
    ]


@pytest.mark.parametrize(
    ("dtype", "op_type", "inputs", "options"), [(t, *case) for t in (np.uint8, np.int8) for case in on_levels(t)]
)
def test_an_operator_on_levels(dtype, op_type, inputs, options, device):
    """A result near the middle of two levels may round either way."""
    options = options | {"constants": [k for k, x in enumerate(inputs) if np.ndim(x) == 0], "result": dtype}
    found, expected = run_node(device, op_type, inputs, **options)["y0"], peer_results(op_type, inputs, **options)[0]
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert len(np.unique(expected)) > 4
    apart = np.abs(found.astype(int) - expected)
    assert apart.max() <= 1
    assert apart.mean() <= 0.02


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.int8])
def test_quantizing_saturates(dtype, device):
    parameters = [np.float32([1 / 64, 2**-16, 1]), dtype([0, 5, 100])]
    check_node(device, "QuantizeLinear", [floats(4, 3), *parameters], constants=(1, 2), result=dtype, axis=1)
    check_node(device, "DequantizeLinear", [codes(3, 4, dtype=dtype), *parameters], constants=(1, 2), axis=0)
