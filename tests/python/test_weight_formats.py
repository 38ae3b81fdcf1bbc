"""Weight-only quantization."""

import re

import numpy as np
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
