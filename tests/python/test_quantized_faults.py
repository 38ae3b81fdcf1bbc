"""int8 and fp8 never make a number of a NaN, and tell of inputs far beyond their samples."""

import numpy as np
import pytest

import ingot
from isolated import run_python
from operator_checks import make_model, normal
from quantized import block, images, layers, skip_without_fp8


def calibrated(model, device, precision, samples, **options):
    if precision == "fp8":
        skip_without_fp8(device)
    engine = ingot.build(model, device=device, precision=precision, samples=samples, effort=0, **options)
    engine.run(samples[0])
    assert layers(engine)
    return engine


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_a_nan_is_an_error_and_the_engine_goes_on(device, precision):
    engine = calibrated(block(), device, precision, [images(0)])
    before, spoilt = engine.run(images(1))["y"], images(1)
    spoilt["x"][1, 2, 9, 9] = np.nan
    with pytest.raises(ingot.Error, match=r"a value at '\w+' is NaN"):
        engine.run(spoilt)
    np.testing.assert_array_equal(engine.run(images(1))["y"], before)


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_a_nan_that_arises_between_layers_is_an_error(device, precision):
    model = make_model(
        "(float[8,32] x) => (float[8,32] y) { p = MatMul (x, w)  [root] q = Sqrt (p)  [product] y = MatMul (q, w) }",
        w=np.abs(normal(np.random.default_rng(0), (32, 32))),
    )
    x = np.abs(normal(np.random.default_rng(1), (8, 32)))
    engine = calibrated(model, device, precision, [{"x": x}])
    with pytest.raises(ingot.Error, match="at 'root' is NaN"):
        engine.run({"x": -x})


@pytest.mark.parametrize("calibration", ["minmax", "percentile"])
@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_saturation_is_told_without_flooding_the_log(device, precision, calibration, messages):
    engine = calibrated(block(), device, precision, [images(0)], calibration=calibration)
    for seed in range(1, 5):
        engine.run(images(seed))
    assert not any("saturate" in message for message in messages)
    messages.clear()
    for _ in range(7):
        assert np.isfinite(engine.run({"x": 20 * images(1)["x"]})["y"]).all()
    assert len(messages) == 3 and "lie far beyond their calibrated range" in messages[0]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_quantized_model_is_watched_but_its_relu_is_no_saturation(device):
    model = make_model(
        """(float[4,32] x) => (float[4,32] y) { [round] q = QuantizeLinear (x, scale, zero)
          d = DequantizeLinear (q, scale, zero)  w = DequantizeLinear (levels, scale)  y = MatMul (d, w) }""",
        scale=np.float32(0.5),
        zero=np.uint8(0),
        levels=np.eye(32, dtype=np.int8),
    )
    code = """
        told = []
        engine = ingot.build(model, device=device, precision="int8", effort=0)
        ingot.set_logger(lambda severity, message: severity == "debug" or told.append(message))
        run = lambda level: engine.run({"x": np.full((4, 32), level, "f")})["y"][0, 0]
        assert (run(100), run(-3000), told) == (50, 0, [])
        assert run(3000) == 63.75 and len(told) == 1 and "saturate" in told[0]
        assert "at 'round' is NaN" in refusal(run, np.nan)
    """
    run_python(code, model, device)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_layers_input_rounds_to_even_and_saturates(device, dtype):
    extremes = [-0.0, 1e-30, 2**31, -(2**31), 1e30, -1e30, np.inf, -np.inf]
    x = np.float32([*np.arange(-299, 299, 0.25), *extremes]).reshape(75, 32)
    model = make_model(
        """(float[75,32] x) => (float[75,32] y) { q = QuantizeLinear (x, scale, zero)
          d = DequantizeLinear (q, scale, zero)  w = DequantizeLinear (levels, scale)  y = MatMul (d, w) }""",
        scale=np.float32(1),
        zero=dtype(0),
        levels=np.eye(32, dtype=np.int8),
    )
    engine = ingot.build(model, device=device, precision="int8", effort=0)
    assert any("int8 matmul" in step["summary"] for step in engine.describe()["plans"][0]["steps"])
    limits = np.iinfo(dtype)
    np.testing.assert_array_equal(engine.run({"x": x})["y"], np.clip(np.rint(x), limits.min, limits.max))
