"""The CPU's own kernels for convolutions and products whose shapes change, against PyTorch."""

import random

import numpy as np
import pytest
import torch

import ingot
from isolated import run_python
from operator_checks import assert_close, make_model, normal

FORWARD = {1: torch.conv1d, 2: torch.conv2d, 3: torch.conv3d}
TRANSPOSED = {1: torch.conv_transpose1d, 2: torch.conv_transpose2d, 3: torch.conv_transpose3d}
# Groups, and the inputs and outputs of each.
CHANNELS = [(1, 3, 20), (1, 40, 70), (1, 300, 5), (3, 17, 33), (20, 1, 1), (9, 4, 4), (6, 3, 3), (17, 1, 2), (5, 8, 2)]


def kernels(engine):
    return " ".join(step["summary"] for step in engine.describe()["plans"][0]["steps"])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("groups", "inputs", "outputs"), CHANNELS)
def test_convolutions(groups, inputs, outputs, transposed):
    draw, rng = random.Random(f"{groups} {inputs} {transposed}"), np.random.default_rng(0)
    for rank in (1, 1, 2, 2, 3):
        taps, strides, dilations, pads = (
            [draw.randint(*span) for _ in range(rank)] for span in [(1, 4), (1, 3), (1, 2), (0, 2)]
        )
        w = normal(rng, (groups * inputs, outputs, *taps) if transposed else (groups * outputs, inputs, *taps))
        bias, axes = normal(rng, groups * outputs), "".join(f",s{k}" for k in range(rank))
        model = make_model(
            f"""(float[n,{groups * inputs}{axes}] x) => (float[] y) {{
              sums = Conv{"Transpose" * transposed} <group = {groups}, strides = {strides}, dilations = {dilations},
                                                    pads = {pads + pads}> (x, w, bias)
              y = Relu (sums)
            }}""",
            w=w,
            bias=bias,
        )
        engine = ingot.build(model, device="cpu")
        assert "oneDNN" not in kernels(engine)
        for batch, most in ((1, 7), (2, {1: 400, 2: 23, 3: 9}[rank])):
            x = normal(rng, (batch, groups * inputs, *(draw.randint(7, most) for _ in range(rank))))
            convolve = (TRANSPOSED if transposed else FORWARD)[rank]
            wanted = convolve(*map(torch.from_numpy, (x, w, bias)), strides, pads, groups=groups, dilation=dilations)
            assert_close(engine.run({"x": x}), [wanted.relu().numpy()], 1e-5)


def test_an_infinity_stays_in_its_group():
    model = make_model("(float[n,32,t] x) => (float[n,32,?] y) { y = Conv <group = 8> (x, w) }", w=(32, 4, 3))
    x = np.ones((1, 32, 9), np.float32)
    x[0, 5] = np.inf
    finite = np.isfinite(ingot.build(model, device="cpu").run({"x": x})["y"]).all((0, 2))
    np.testing.assert_array_equal(finite, np.arange(32) // 4 != 1)


@pytest.mark.parametrize("equation", ["bmk,bkn->bmn", "bkm,bnk->bmn", "bmk,bnk->bnm"])
def test_products_of_two_inputs(equation):
    first, second, _ = (",".join(term) for term in equation.replace("->", ",").split(","))
    model = make_model(
        f'(float[{first}] x, float[{second}] y) => (float[] z) {{ z = Einsum <equation = "{equation}"> (x, y) }}'
    )
    engine, rng = ingot.build(model, device="cpu"), np.random.default_rng(0)
    assert "oneDNN" not in kernels(engine)
    for extents in ((1, 1, 1, 1), (3, 7, 130, 33), (2, 300, 5, 2), (2, 3, 0, 4)):
        sizes = dict(zip("bmkn", extents, strict=True))
        x, y = (normal(rng, [sizes[axis] for axis in term.split(",")]) for term in (first, second))
        assert_close(engine.run({"x": x, "y": y}), [np.einsum(equation, x, y)], 1e-5)


def test_idle_threads_do_not_spin(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    code = """
        import time
        engine, spent = ingot.build(model, device="cpu", threads=2), []
        for _ in range(9):
            engine.run({"x": np.ones((500, 64), "f")})
            start = time.process_time()
            time.sleep(0.02)
            spent.append(time.process_time() - start)
        print(np.median(spent))
    """
    model = make_model("(float[n,64] x) => (float[n,64] y) { y = MatMul (x, w) }", w=(64, 64))
    assert float(run_python(code, model, "cpu")) < 5e-4
