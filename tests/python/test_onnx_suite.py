"""The node tests of the onnx package, on numeric and bool tensors. The lists below may only shrink."""

import warnings
from itertools import product

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

import ingot

MISSING_OPERATORS = {"ImageDecoder"}

# GGUF's formats with blocks of 256 are not supported.
REFUSED = {"test_dequantizepacked_empty": "for the attribute 'format'"}

EXPECTED_FAILURES = {
    # The suite counts ceil_mode's overhang in the divisor; PyTorch and ONNX Runtime do not.
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    # The expected values hold the reference's own rounding errors, which exceed the tolerance.
    "attention_4d_causal_fp16",
    "attention_4d_causal_fp16_expanded",
    "dft_inverse",
    "dft_inverse_opset19",
    # These expect log(1 + 1e-17) from nodes that round the sum to 1 first.
    *(
        f"logsoftmax_small_log_probability_float{bits}_axis_{axis}_expanded{version}"
        for bits, axis, version in product((32, 64), (0, 1, -1), ("", "_ver18"))
    ),
}

# The standard leaves a cast out of range undefined. Ingot wraps, as ONNX Runtime does, while the suite expects whatever
# the installed ml_dtypes gives.
with np.errstate(invalid="ignore"):
    if np.float32([9]).astype(ml_dtypes.int4).item() != -7:
        EXPECTED_FAILURES |= {
            form.format(f"{source}_to_{target}")
            for form in ("cast_{}", "castlike_{}", "castlike_{}_expanded")
            for source, target in product(("FLOAT", "FLOAT16"), ("INT4", "UINT4", "INT2", "UINT2"))
        }

# These expect the very numbers that NumPy drew.
OUT_OF_SCOPE = ("bernoulli", "random", "training_dropout")
NOT_NUMERIC = (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING)


class ValueMismatch(AssertionError):
    """The only way in which an expected failure may fail: not by an error, a type or a shape."""


def in_scope(case):
    graph = case.model.graph
    return (
        not case.name.removeprefix("test_").startswith(OUT_OF_SCOPE)
        and all(node.domain == "" for node in graph.node)
        and all(port.type.tensor_type.elem_type not in NOT_NUMERIC for port in [*graph.input, *graph.output])
    )


def all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    for case in cases:
        name = case.name.removeprefix("test_")
        if in_scope(case):
            marks = [pytest.mark.xfail(strict=True, raises=ValueMismatch)] if name in EXPECTED_FAILURES else []
            yield pytest.param(case, id=name, marks=marks)


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def assert_values(actual, expected, case):
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        # The suite's own runner gives bfloat16 two units in the last place.
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=rtol, atol=case.atol)


@pytest.mark.parametrize("case", list(all_cases()))
def test_node(case, device, request):
    if device == "cuda" and case.name == "test_attention_4d_fp16_expanded":
        reason = "the tolerance leaves no room for another order of summation"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=ValueMismatch))
    graph = case.model.graph
    if missing := MISSING_OPERATORS & {node.op_type for node in graph.node}:
        with pytest.raises(ingot.Error, match=rf"\({missing.pop()}\): unsupported operator"):
            ingot.build(case.model, device=device)
        return
    if case.name in REFUSED:
        with pytest.raises(ingot.Error, match=REFUSED[case.name]):
            ingot.build(case.model, device=device)
        return
    engine = ingot.build(case.model, device=device, precision="fp32")
    for inputs, outputs in case.data_sets:
        found = engine.run({port.name: as_array(value) for port, value in zip(graph.input, inputs, strict=True)})
        for actual, expected in zip(found.values(), map(as_array, outputs), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            try:
                assert_values(actual, expected, case)
            except AssertionError as error:
                raise ValueMismatch(str(error)) from None
