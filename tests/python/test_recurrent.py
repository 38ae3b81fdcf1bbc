"""The usual LSTM, GRU and RNN layers, whose steps are all one step of the plan."""

import numpy as np
import pytest

import ingot
from operator_checks import check, make_model

CELLS = {"LSTM": (4, ""), "GRU": (3, ", linear_before_reset = 1"), "RNN": (1, "")}


def layer(cell, direction, hidden, layout=0):
    gates, options = CELLS[cell]
    count = 2 if direction == "bidirectional" else 1
    states = ["h", "c"][: 2 if cell == "LSTM" else 1]
    state = f"float[b,{count},{hidden}]" if layout else f"float[{count},b,{hidden}]"
    x, y = ("b,t,5", f"b,t,{count},{hidden}") if layout else ("t,b,5", f"t,{count},b,{hidden}")
    rng = np.random.default_rng(0)
    return make_model(
        f"""(float[{x}] x, int32[b] lengths, {", ".join(f"{state} first_{s}" for s in states)})
          => (float[{y}] y, {", ".join(f"{state} {s}" for s in states)}) {{
          y, {", ".join(states)} = {cell}
              <direction = "{direction}", hidden_size = {hidden}, layout = {layout}{options}>
              (x, w, r, bias, lengths, {", ".join(f"first_{s}" for s in states)})
        }}""",
        w=(count, gates * hidden, 5),
        r=(rng.standard_normal((count, gates * hidden, hidden)) / np.sqrt(2 * hidden)).astype(np.float32),
        bias=(count, 2 * gates * hidden),
    )


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-5), ("fp16", 5e-3)])
@pytest.mark.parametrize(("direction", "hidden"), [("forward", 3), ("reverse", 64), ("bidirectional", 70)])
@pytest.mark.parametrize("cell", CELLS)
def test_any_length_and_batch_is_one_step(device, cell, direction, hidden, precision, error):
    model = layer(cell, direction, hidden)
    count = 2 if direction == "bidirectional" else 1
    ranges = {port.name: ((count, 1, hidden), (count, 19, hidden)) for port in model.graph.input[2:]}
    ranges |= {"x": ((4, 1, 5), (9, 19, 5)), "lengths": ((1,), (19,))}
    draw = {"lengths": lambda rng, shape: rng.integers(1, 5, shape, np.int32)}
    (plan,) = check(model, device, ranges, draw=draw, precision=precision, error=error).describe()["plans"]
    kinds = [step["summary"].split()[0] for step in plan["steps"]]
    assert kinds.count("recurrent") == 1
    assert "loop" not in kinds


def test_batch_first_is_the_same_layer(device):
    rng = np.random.default_rng(1)
    shapes = {"x": (7, 3, 5), "first_h": (2, 3, 6), "first_c": (2, 3, 6)}
    inputs = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    swapped = {name: np.ascontiguousarray(value.swapaxes(0, 1)) for name, value in inputs.items()}
    want, got = (
        ingot.build(layer("LSTM", "bidirectional", 6, layout), device=device, precision="fp32").run(
            given | {"lengths": np.int32([7, 0, 4])}
        )
        for layout, given in enumerate((inputs, swapped))
    )
    np.testing.assert_allclose(got["y"], want["y"].transpose(2, 0, 1, 3), atol=1e-6)
    np.testing.assert_allclose(got["c"], want["c"].swapaxes(0, 1), atol=1e-6)
    np.testing.assert_array_equal(want["h"][:, 1], inputs["first_h"][:, 1])


def test_a_nan_stays_in_its_row(device):
    """Its bits are those with which the GPU's kernel marks an output that is not yet there."""
    x, first = np.ones((6, 2, 5), np.float32), np.zeros((1, 2, 40), np.float32)
    x.view(np.int32)[2, 0] = first.view(np.int32)[0, 0] = -1
    engine = ingot.build(layer("GRU", "forward", 40), device=device)
    y = engine.run({"x": x, "lengths": np.int32([6, 6]), "first_h": first})["y"]
    assert np.isnan(y[:, 0, 0]).all()
    assert np.isfinite(y[:, 0, 1]).all()
