"""The random operators: their distributions, and what a seed repeats."""

import numpy as np
import onnx
import pytest

import ingot
from isolated import PROGRAM
from operator_checks import make_model
from outside import run

COUNT = 40_000
NOISE = "(float[n] x) => (float[n] a, float[n] b) { a = RandomNormalLike (x)  b = RandomNormalLike (x) }"
ZEROS = {"x": np.zeros(COUNT, np.float32)}


def drawn(text, device, inputs=ZEROS, **options):
    return ingot.build(make_model(text), device=device, seed=1, **options).run(inputs)


def assert_independent(*samples):
    correlations = np.corrcoef(samples) - np.eye(len(samples))
    assert np.abs(correlations).max() < 5 / np.sqrt(len(samples[0]))


@pytest.mark.parametrize("precision", ["tf32", "fp16", "bf16"])
@pytest.mark.parametrize(("code", "name"), [(1, "float"), (10, "float16"), (11, "double")])
def test_normal_and_uniform_numbers(device, precision, code, name):
    outputs = drawn(
        f"""(float[n] x) => ({name}[n] normal, {name}[200,200] unit, {name}[n] wide) {{
          normal = RandomNormalLike <mean = 3.0, scale = 2.0, dtype = {code}> (x)
          unit = RandomUniform <shape = [200,200], dtype = {code}> ()
          wide = RandomUniformLike <low = -4.0, high = 12.0, dtype = {code}> (x)
        }}""",
        device,
        precision=precision,
    )
    normal, unit, wide = (array.astype(np.float64).ravel() for array in outputs.values())
    shares = [np.mean(normal < 3 + 2 * deviations) for deviations in (-2, -1, 0, 1, 2)]
    np.testing.assert_allclose(shares, [0.0228, 0.1587, 0.5, 0.8413, 0.9772], atol=0.01)
    assert 0 <= unit.min() < unit.max() < 1
    np.testing.assert_allclose(np.quantile(unit, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.01)
    np.testing.assert_allclose(np.quantile(wide, [0, 0.25, 1]), [-4, 0, 12], atol=0.15)
    assert_independent(normal, unit, wide, np.roll(normal, 1), np.roll(unit, 1))


def test_bernoulli_multinomial_and_dropout(device):
    chances = np.float32([[0.1, 0.0, 0.6, 0.3], [0.0, 0.0, 1.0, 0.0]])
    with np.errstate(divide="ignore"):
        inputs = {"p": np.tile(chances, (COUNT, 1, 1)), "logits": np.log(chances) + 500, "x": ZEROS["x"] + 3}
    outputs = drawn(
        f"""(float[n,2,4] p, float[2,4] logits, float[n] x)
        => (bool[n,2,4] hits, int64[2,?] picks, float[n] y, bool[n] kept)
        <float ratio = {{0.25}}, bool training = {{1}}> {{
          hits = Bernoulli <dtype = 9> (p)  picks = Multinomial <sample_size = {COUNT}, dtype = 7> (logits)
          y, kept = Dropout (x, ratio, training)
        }}""",
        device,
        inputs,
    )
    for shares in (
        outputs["hits"].mean(0),
        np.array([np.bincount(row, minlength=4) / COUNT for row in outputs["picks"]]),
    ):
        np.testing.assert_allclose(shares, chances, atol=0.01)
        np.testing.assert_array_equal(shares == 0, chances == 0)
    assert outputs["kept"].mean() == pytest.approx(0.75, abs=0.01)
    np.testing.assert_allclose(outputs["y"], 4 * outputs["kept"], rtol=1e-6)


def test_each_node_run_and_unseeded_context_draws_anew(device):
    engine = ingot.build(make_model(NOISE), device=device)
    first, second = engine.context(), engine.context()
    assert_independent(*(a for context in (first, first, second) for a in context.run(ZEROS).values()))


def test_a_seed_repeats_every_contexts_runs_on_any_device(device, tmp_path):
    def two_runs(engine):
        context = engine.context()
        return np.array([context.run(ZEROS)["a"] for _ in range(2)])

    engine = ingot.build(make_model(NOISE), device=device, seed=7)
    wanted = two_runs(engine)
    np.testing.assert_array_equal(two_runs(ingot.deserialize(engine.serialize())), wanted)
    np.testing.assert_allclose(
        two_runs(ingot.build(make_model(NOISE), device="cpu", seed=7, threads=1)), wanted, atol=1e-4
    )
    assert_independent(*wanted, *two_runs(ingot.build(make_model(NOISE), device=device, seed=8)))

    onnx.save(make_model(NOISE), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", ZEROS["x"])
    options = ("--device", device, "--input", tmp_path / "x.npy", "--output-dir", tmp_path)
    run(PROGRAM, "run", tmp_path / "model.onnx", "--seed", "7", *options)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), wanted[0])


def test_a_nodes_own_seed_needs_no_other(device):
    model = make_model(NOISE.replace("a = RandomNormalLike", "a = RandomNormalLike <seed = 5.0>"))
    first, second = (ingot.build(model, device=device).run(ZEROS) for _ in range(2))
    np.testing.assert_array_equal(first["a"], second["a"])
    assert_independent(first["a"], first["b"], second["b"])


@pytest.mark.parametrize("seed", ["", "<seed = 1.0>"])
@pytest.mark.parametrize("turns", [3, 200])
def test_each_iteration_draws_anew(device, turns, seed):
    rows = drawn(
        f"""(float[n] x) => (float[?,n] rows) <int64 turns = {{{turns}}}> {{
          rows = Loop (turns, "") <body = draw (int64 i, bool on) => (bool more, float[n] row) {{
            more = Identity (on)  row = RandomUniformLike {seed} (x)
          }}>
        }}""",
        device,
    )["rows"]
    assert_independent(*rows[:3], *rows[3:][-2:])


def test_a_random_count_decides_a_shape(device):
    text = """() => (int64[?] y) <int64 zero = {0}, int64 one = {1}> {
      real = RandomUniform <shape = [1], low = 1.0, high = 1000.0> ()  count = Cast <to = 7> (real)
      y = Range (zero, count, one)
    }"""
    engine = ingot.build(make_model(text), device=device, seed=0)
    assert len({len(engine.run({})["y"]) for _ in range(5)}) > 3


def test_check_compares_the_same_draws():
    report = ingot.check(make_model(NOISE), device="cpu", precision="fp16")
    assert report.passed
    assert "it would draw other random numbers" in str(report)


@pytest.mark.parametrize("seed", [-1, 2**64, 1.5, "7"])
def test_a_wrong_seed(seed):
    with pytest.raises(ingot.Error, match="expected a seed from 0"):
        ingot.build(make_model(NOISE), seed=seed)


def test_runs_with_and_without_an_optional_input_draw_different_numbers(device):
    text = "(float[n] x, float[1] s) => (float[n] y) { a = RandomNormalLike (x)  y = Mul (a, s) }"
    context = ingot.build(make_model(text, s=np.float32([1])), device=device, seed=1).context()
    given = ZEROS | {"s": np.float32([1])}
    assert_independent(*(context.run(inputs)["y"] for inputs in (ZEROS, given, ZEROS, given)))


def test_check_does_not_hold_dropout_to_the_peers_numbers():
    text = "(float[50] x) => (float[50] y) <float ratio = {0.5}, bool trains = {1}> { y = Dropout (x, ratio, trains) }"
    assert ingot.check(make_model(text)).passed
