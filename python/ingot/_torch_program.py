"""An engine that takes and gives PyTorch's tensors."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from ingot._arguments import Shape
from ingot._arrays import RawArray
from ingot._engine import build
from ingot._native import Error
from ingot._torch_export import ExportError, Nest, Range, export


class Program:
    """One call of a module, with its weights and constants as they are now."""

    def __init__(
        self,
        module: torch.nn.Module,
        arguments: Nest,
        samples: Sequence[Sequence[torch.Tensor]],
        ranges: Sequence[Range | None],
        options: Mapping[str, Any],
    ) -> None:
        """The first sample is the example. `options` are those of `ingot.build`."""
        devices = {tensor.device for tensor in samples[0]}
        if len(devices) != 1 or next(iter(devices)).type not in ("cpu", "cuda"):
            raise ExportError(f"expected input tensors on the CPU or on one GPU, found {sorted(map(str, devices))}")
        self._device = devices.pop()
        if any(len(sample) != len(ranges) for sample in samples):
            raise Error(f"expected {len(ranges)} tensors in each sample, as in the example")
        model, self._results = export(module, arguments, samples[0], ranges)
        places = self._places = {port.name: int(port.name.removeprefix("input_")) for port in model.inputs}
        is_fp16 = str(options.get("precision")).lower() == "fp16"
        self.engine = build(
            model,
            device=str(self._device),
            shapes={name: span for name, k in places.items() if (span := ranges[k])},
            samples=[{name: sample[k].cpu() for name, k in places.items()} for sample in samples if is_fp16],
            **options,
        )
        self._context, self._turn = self.engine.context(), threading.Lock()
        plans = self.engine.describe()["plans"]
        self._knows_shapes = bool(plans)
        self._may_overflow = any(plan["watches"] for plan in plans)
        self._shapes: dict[str, Shape] | None = None
        self._known: dict[str, Shape] | None = None

    def __call__(self, tensors: Sequence[torch.Tensor]) -> Any:
        inputs = {name: tensors[k].contiguous() for name, k in self._places.items()}
        with self._turn:
            if (shapes := self._output_shapes(inputs)) is not None:
                outputs = self._enqueue(inputs, shapes)
            else:
                with torch.cuda.device_of(tensors[0]):  # PyTorch exports only from its current GPU
                    outputs = {name: from_dlpack(array) for name, array in self._context.run(inputs).items()}
        return self._results.fill([outputs[port.name] for port in self.engine.outputs])

    def _output_shapes(self, inputs: dict[str, torch.Tensor]) -> dict[str, Shape] | None:
        """None where values decide them, and only a run tells."""
        shapes = {name: tuple(tensor.shape) for name, tensor in inputs.items()}
        if self._knows_shapes and shapes != self._shapes:
            known = self._context.known_output_shapes(shapes)
            self._known = None if any(-1 in shape for shape in known.values()) else known
            self._shapes = shapes
        return self._known

    def _enqueue(self, inputs: dict[str, torch.Tensor], shapes: dict[str, Shape]) -> dict[str, torch.Tensor]:
        outputs = {
            port.name: torch.empty(shapes[port.name], dtype=getattr(torch, port.dtype), device=self._device)
            for port in self.engine.outputs
        }
        is_host = self._device.type == "cpu"
        stream = 0 if is_host else torch.cuda.current_stream(self._device).cuda_stream
        # Only a run that is waited for can be repeated after an overflow.
        waits = is_host or (self._may_overflow and not torch.cuda.is_current_stream_capturing())
        (self._context.run_into if waits else self._context.enqueue)(_addresses(inputs), _addresses(outputs), stream)
        return outputs


def _addresses(tensors: dict[str, torch.Tensor]) -> dict[str, RawArray]:
    return {name: RawArray(t.data_ptr(), t.shape, str(t.dtype).removeprefix("torch.")) for name, t in tensors.items()}
