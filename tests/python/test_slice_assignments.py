"""Assignments to slices, which PyTorch's tracing exporter spells as scatters of single elements."""

import io
import warnings

import numpy as np
import pytest
import torch

import ingot


def assign(x, y, where, how):
    x = x * y
    if how == "add":
        x[where] += y[where]
    else:
        x[where] = y[where] if how == "copy" else 0.5
    return x


def run_exported(forward, shapes, device, dynamic=False):
    """Checks the export against PyTorch, and gives the summaries of its steps."""
    module = type("Module", (torch.nn.Module,), {"forward": staticmethod(forward)})()
    torch.manual_seed(0)
    inputs = {f"x{k}": torch.randn(shape) for k, shape in enumerate(shapes)}
    model = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        axes = {name: {0: "batch"} for name in inputs} if dynamic else None
        torch.onnx.export(
            module, tuple(inputs.values()), model, input_names=list(inputs), dynamic_axes=axes, dynamo=False
        )
    ranges = {name: ((1, *x.shape[1:]), x.shape, (9, *x.shape[1:])) for name, x in inputs.items()} if dynamic else None
    engine = ingot.build(model.getvalue(), device=device, shapes=ranges)
    (got,) = engine.run({name: x.numpy() for name, x in inputs.items()}).values()
    np.testing.assert_allclose(got, forward(*inputs.values()), atol=5e-3)
    return [step["summary"] for step in engine.describe()["plans"][0]["steps"]]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("how", ["copy", "add", "fill"])
@pytest.mark.parametrize("where", [np.s_[:, 1:, :-3], np.s_[..., 1::3], np.s_[:, 5, 2:], np.s_[:, 7:290:2, 3:4]])
def test_it_is_no_scatter(device, where, how, dynamic):
    steps = run_exported(lambda x, y: assign(x, y, where, how), [(3, 300, 320)] * 2, device, dynamic)
    assert not any(step.startswith("scatter") for step in steps)


def test_attention_with_a_bias_on_part_of_its_scores_is_fused(device):
    def forward(q, k, bias):
        scores = q @ k.transpose(-1, -2) / 8
        scores[:, :, 1:, 1:] += bias
        return scores.softmax(-1) @ k

    steps = run_exported(forward, [(2, 4, 300, 32), (2, 4, 200, 32), (2, 4, 299, 199)], device)
    assert any(step.startswith("attention") for step in steps)
