"""Samples and pins keep values within fp16's range."""

import os
import subprocess

import numpy as np
import onnx
import pytest

import ingot
from half_models import assert_right, fp16, image, stack
from isolated import PROGRAM
from operator_checks import check, make_model


@pytest.mark.parametrize("options", [{"samples": [image(10, seed=1)]}, {"layer_precisions": {"middle": "fp32"}}])
def test_each_remedy_works_and_lasts_in_the_engine(device, options, tmp_path):
    model = stack(1e4, "n")
    fp16(model, device, **options).save(tmp_path / "engine")
    loaded = ingot.load(tmp_path / "engine")
    assert_right(loaded, model, image(10, shape=(3, 4, 8, 8)))
    assert loaded.describe()["widened"] == []
    assert options.get("samples", [image()])[0]["x"].tobytes()[:16] not in (tmp_path / "engine").read_bytes()

    # The key names the instructions that oneDNN may use, so this is another machine to the engine.
    np.save(tmp_path / "x.npy", image(10)["x"])
    command = [PROGRAM, "run", "engine", "--device", "cpu", "--input", "x.npy", "--output-dir", "."]
    environment = {**os.environ, "ONEDNN_MAX_CPU_ISA": "SSE41"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, "rebuilding" in done.stderr) == (0, True)
    want = loaded.run(image(10))["y"]
    assert np.linalg.norm(np.load(tmp_path / "y.npy") - want) <= 3e-3 * np.linalg.norm(want)


def test_a_whole_name_beats_a_wildcard_and_a_pin_beats_the_samples(device):
    model = stack()
    assert fp16(model, device, layer_precisions={"*": "fp32"}).describe()["plans"][0]["watches"] == []
    mixed = fp16(model, device, samples=[image()], layer_precisions={"*": "fp32", "middle": "fp16"})
    assert mixed.describe()["plans"][0]["watches"] == ["first", "middle"]
    with pytest.raises(ingot.Error, match="'middle' is pinned to float16, which cannot hold its weights"):
        fp16(stack(1e6), device, layer_precisions={"mid*": "fp16"})


@pytest.mark.parametrize(("scale", "gain"), [(1, 1), (900, 1), (5e4, 1), (1e9, 1e-8), (1, 1e7), (1, 1e-7)])
def test_samples_leave_headroom(device, scale, gain):
    model = stack(gain)
    engine = fp16(model, device, samples=[image(scale / 4, seed=1), image(scale)])
    assert engine.describe()["plans"][0]["watches"] == ["x", "first", "middle"]
    for factor in (1, 32, 1 / 32):
        assert_right(engine, model, image(scale * factor))
    assert engine.describe()["widened"] == []


def test_samples_raise_faint_inputs(device):
    model = make_model(
        "(float[1,4,8,8] x) => (float[1,2,8,8] y) { p = Conv (x, a)  q = LeakyRelu (p)  y = Conv (q, b) }",
        a=(8, 4, 1, 1),
        b=(2, 8, 1, 1),
    )
    engine = fp16(model, device, samples=[image(1e-8, seed=1)])
    assert_right(engine, model, image(1e-8))
    assert engine.describe()["widened"] == []


def test_samples_in_range_change_nothing(device):
    plain, measured = fp16(stack(), device), fp16(stack(), device, samples=[image()])
    np.testing.assert_array_equal(measured.run(image())["y"], plain.run(image())["y"])


@pytest.mark.parametrize("with_samples", [False, True])
@pytest.mark.parametrize("fill", [-np.inf, np.finfo(np.float32).min])
def test_attention_masks_raise_nothing(device, fill, with_samples):
    model = make_model(
        """(float[t,8] x, float[t,t] mask) => (float[t,8] y) {
          q = MatMul (x, a)  k = Transpose (q)  scores = MatMul (q, k)  masked = Add (scores, mask)
          shares = Softmax (masked)  y = MatMul (shares, q)
        }""",
        a=(8, 8),
    )
    draw = {"mask": lambda rng, shape: np.triu(np.full(shape, fill, np.float32), 1)}
    samples = [{**image(shape=(5, 8)), "mask": draw["mask"](None, (5, 5))}] if with_samples else None
    ranges = {"x": ((2, 8), (9, 8)), "mask": ((2, 2), (9, 9))}
    check(model, device, ranges, draw=draw, precision="fp16", error=5e-3, samples=samples)


def test_an_infinity_that_was_given_is_no_overflow(device):
    inputs = image()
    inputs["x"][0, 0, 0, 0] = np.inf
    got, want = (fp16(stack(), device).run(x)["y"] for x in (inputs, image()))
    np.testing.assert_array_equal(got[..., 1:, :], want[..., 1:, :])


def test_the_program_takes_both_remedies_and_benchmarks_through_an_overflow(device, tmp_path):
    def run(command):
        arguments = [PROGRAM, *command.split(), "model.onnx", "--device", device, "--precision", "fp16"]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)

    onnx.save(stack(2e4), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", image(10)["x"])
    (tmp_path / "set").mkdir()
    for name in ("input_0.pb", "output_0.pb"):
        onnx.save_tensor(onnx.numpy_helper.from_array(image(10)["x"]), tmp_path / "set" / name)
    widened = run("run --input x.npy --output-dir out")
    assert (widened.returncode, "'middle' are too large for fp16" in widened.stderr) == (0, True)
    assert np.isfinite(np.load(tmp_path / "out" / "y.npy")).all()
    for remedy in ("--samples x.npy", "--samples set", "--layer-precision middle=fp32"):
        spared = run(f"run --input x.npy --output-dir out {remedy}")
        assert (spared.returncode, "too large" in spared.stderr) == (0, False)
    assert run("inspect --layer-precision middle").returncode == 2
    timed = run("bench --duration 0.02")
    assert (timed.returncode, "made-up inputs overflow" in timed.stderr, "median" in timed.stdout) == (0, True, True)
