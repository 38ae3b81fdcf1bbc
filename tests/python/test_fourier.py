"""Long Fourier transforms, against NumPy."""

import numpy as np
import pytest

import ingot
from operator_checks import assert_close, make_model, normal


def as_pairs(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


def dft(length, parts, attributes=""):
    return make_model(f"(float[b,{length},{parts}] x) => (float[b,?,?] y) {{ y = DFT {attributes} (x) }}")


@pytest.mark.parametrize("length", [513, 1000, 1009, 2 * 1009, 2048, 3 * 5 * 7 * 11 * 13, 1 << 17])
def test_smooth_and_prime_lengths(device, length):
    x = normal(np.random.default_rng(length), (3, length, 2))
    z = x[..., 0] + 1j * x[..., 1].astype(np.float64)
    cases = [(2, "", np.fft.fft(z)), (2, "<inverse = 1>", np.fft.ifft(z)), (1, "<onesided = 1>", np.fft.rfft(z.real))]
    for parts, attributes, wanted in cases:
        engine = ingot.build(dft(length, parts, attributes), device=device, precision="fp32", effort=0)
        assert_close(engine.run({"x": x[..., :parts]}), [as_pairs(wanted)], 2e-6)
        (plan,) = engine.describe()["plans"]
        assert plan["operations"] < 1500 * length * np.log2(length)


def test_one_plan_serves_every_length(device):
    engine = ingot.build(dft("n", 1), device=device, precision="fp32", effort=0)
    for length in (1, 2, 100, 2047, 2048, 12_011):
        x = normal(np.random.default_rng(length), (2, length, 1))
        assert_close(engine.run({"x": x}), [as_pairs(np.fft.fft(x[..., 0].astype(np.float64)))], 2e-6)
    assert len(engine.describe()["plans"]) == 1


@pytest.mark.parametrize(("precision", "error"), [("fp32", 2e-6), ("tf32", 2e-3), ("fp16", 5e-3)])
def test_short_time_transform_with_long_frames(device, precision, error):
    model = make_model(
        "(float[b,n,1] x) => (float[b,?,1025,2] y) <int64 step = {512}> { y = STFT (x, step, window) }",
        window=np.hanning(2048).astype(np.float32),
    )
    x = normal(np.random.default_rng(0), (2, 9000, 1))
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 2048, 1)[:, ::512] * np.hanning(2048)
    engine = ingot.build(model, device=device, precision=precision, effort=0)
    assert_close(engine.run({"x": x}), [as_pairs(np.fft.rfft(frames))], error)
