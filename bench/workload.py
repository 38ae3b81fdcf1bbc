"""What a workload is: a seeded network, its inputs and shapes, its export, and the measure of its error."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional as F

Shape = tuple[int, ...]


def images(shape: Shape) -> dict[str, Tensor]:
    return {"input": torch.randn(shape)}


def pixels(shape: Shape) -> dict[str, Tensor]:
    coarse = torch.rand(*shape[:2], shape[2] // 32, shape[3] // 32)
    return {"input": 0.8 * F.interpolate(coarse, size=shape[2:], mode="bilinear") + 0.2 * torch.rand(shape)}


def raw_counts(shape: Shape) -> dict[str, Tensor]:
    return {"input": torch.randint(26520, 49547, shape).float()}


def tokens(shape: Shape) -> dict[str, Tensor]:
    lengths = torch.randint(shape[1] // 2, shape[1] + 1, (shape[0], 1))
    return {"ids": torch.randint(30522, shape), "mask": (torch.arange(shape[1]) < lengths).long()}


def distance(got: Any, want: tuple[Tensor, ...]) -> float:
    """The worst output's relative L2 distance."""
    return max(
        ((g.double() - w).norm() / w.double().norm()).nan_to_num(float("inf"), float("inf")).item()
        if g.shape == w.shape
        else float("inf")
        for g, w in zip(as_tuple(got), want, strict=True)
    )


def boxes_missed(got: Any, want: tuple[Tensor, ...]) -> float:
    """The share of the wanted boxes that no box of their class overlaps at an IoU of 0.9."""
    (boxes, _, labels), (wanted, _, wanted_labels) = got, want
    found = (torchvision.ops.box_iou(wanted, boxes) >= 0.9) & (wanted_labels[:, None] == labels)
    return 1 - found.any(1).double().mean().item()


@dataclass(frozen=True)
class Workload:
    network: Callable[[], nn.Module]
    inputs: Callable[[Shape], dict[str, Tensor]]
    shapes: tuple[Shape, ...]
    dynamic: dict[int, str] = field(default_factory=dict)
    # The error from strict fp32 that each precision may reach.
    tolerance: dict[str, float] = field(
        default_factory=lambda: {"fp32": 2e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 1e-1}
    )
    # Whether builds get a sample, as users of networks on raw volumes would give one.
    sampled: bool = False
    error: Callable[[Any, tuple[Tensor, ...]], float] = distance
    dynamo: bool = False  # exported by PyTorch's newer exporter, at opset 23

    def sample(self, shape: int = 0) -> dict[str, Tensor]:
        """Inputs other than those on which the error is measured, of one of the shapes."""
        torch.manual_seed(2)
        return self.inputs(self.shapes[shape])

    def build(self) -> nn.Module:
        """The network in eval mode, with batch-norm statistics that fit its inputs."""
        torch.manual_seed(0)
        net = self.network().eval()
        norms = [m for m in net.modules() if isinstance(m, nn.BatchNorm2d | nn.BatchNorm3d)]
        for m in norms:
            m.train().momentum = 1.0
            nn.init.uniform_(m.weight, 0.3, 0.7)
            nn.init.normal_(m.bias, 0.3, 0.2)
        if norms:
            with torch.no_grad():
                net(*self.inputs((16 if self.dynamic else 1, *self.shapes[0][1:])).values())
        return net.eval()

    def export(self, net: nn.Module, path: Path) -> None:
        """Writes the ONNX model. Its outputs are output_0, output_1 and so on."""
        inputs = self.inputs(self.shapes[0])
        with torch.no_grad(), warnings.catch_warnings(), ExitStack() as stack:
            stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
            torch.backends.mha.set_fastpath_enabled(False)  # its fused operator has no ONNX form
            warnings.simplefilter(
                "ignore"
            )  # the tracing exporter is deprecated, and what most existing models came from
            count = len(as_tuple(net(*inputs.values())))
            torch.onnx.export(
                net,
                tuple(inputs.values()),
                str(path),  # a Path is refused for a model over 2 GB
                input_names=list(inputs),
                output_names=[f"output_{k}" for k in range(count)],
                dynamic_axes=dict.fromkeys(inputs, self.dynamic) if self.dynamic else None,
                opset_version=23 if self.dynamo else 17,
                dynamo=self.dynamo,
                verbose=False,
            )

    def profile(self, shapes: tuple[Shape, ...] = ()) -> dict[str, tuple[Shape, Shape, Shape]]:
        """One range that holds these shapes, or else all, tuned for the middle one. A fixed model needs none."""
        if not self.dynamic:
            return {}
        shapes = shapes or self.shapes
        axes = list(zip(*shapes, strict=True))
        span = (tuple(map(min, axes)), shapes[len(shapes) // 2], tuple(map(max, axes)))
        return dict.fromkeys(self.inputs(self.shapes[0]), span)


def as_tuple(result: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)
