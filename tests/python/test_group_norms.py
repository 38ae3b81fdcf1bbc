"""Group norms, as each exporter spells them."""

import io

import numpy as np
import pytest
import torch
from torch import nn

import ingot

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")


class Block(nn.Module):
    """With a scale and shift for each image and channel after the norm, as a diffusion model has."""

    def __init__(self, channels, groups):
        super().__init__()
        self.first, self.last = nn.Conv2d(4, channels, 3, padding=1), nn.Conv2d(channels, 4, 1)
        self.norm = nn.GroupNorm(groups, channels)
        nn.init.normal_(self.norm.weight), nn.init.normal_(self.norm.bias)
        nn.init.normal_(self.first.bias, 3, 1)

    def forward(self, x, scale):
        return self.last(nn.functional.silu(self.norm(self.first(x)) * (1 + scale) - scale))


def export(net, inputs, **options):
    file = io.BytesIO()
    torch.onnx.export(net, tuple(inputs.values()), file, input_names=list(inputs), dynamo=False, **options)
    return file.getvalue()


def draw(channels, height):
    return {"x": torch.randn(2, 4, height, 37), "scale": torch.randn(2, channels, 1, 1)}


def error_of(engine, net, inputs):
    (y,) = engine.run({name: x.numpy() for name, x in inputs.items()}).values()
    expected = net.double()(*(x.double() for x in inputs.values())).detach().numpy()
    return np.linalg.norm(y - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-5), ("fp16", 3e-3)])
@pytest.mark.parametrize(("channels", "groups", "height"), [(24, 8, 9), (40, 4, 70), (48, 1, 30)])
def test_any_number_of_channels_to_a_group(channels, groups, height, precision, error, device):
    torch.manual_seed(0)
    net, inputs, messages = Block(channels, groups).eval(), draw(channels, height), []
    model = export(net, inputs)
    engine = ingot.build(model, device=device, precision=precision, logger=lambda *message: messages.append(message))
    assert error_of(engine, net, inputs) < error
    assert [text for severity, text in messages if severity != "debug"] == []


def test_a_range_of_sizes(device):
    torch.manual_seed(0)
    net = Block(24, 4).eval()
    model = export(net, draw(24, 9), dynamic_axes={"x": {2: "height"}})
    engine = ingot.build(
        model, device=device, precision="fp32", shapes={"x": [(2, 4, height, 37) for height in (1, 9, 50)]}
    )
    for height in (1, 17, 50):
        assert error_of(engine, net, draw(24, height)) < 1e-5


def test_a_model_in_float16(device):
    torch.manual_seed(0)
    net, inputs = Block(24, 4).eval().half(), {name: x.half() for name, x in draw(24, 40).items()}
    assert error_of(ingot.build(export(net, inputs), device=device), net, inputs) < 5e-3
