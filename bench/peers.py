"""The runtimes that Ingot is compared with. Each ends in a call that runs the network once on data already in place.

PyTorch's peers are set up in two steps. The first may share the machine. The second, which it returns, chooses kernels
by timing them, and must have the GPU to itself.
"""

import contextlib
import copy
import gc
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from timing import DTYPES, Call, tf32

NAMES = ("eager", "frozen", "compiled", "onnxruntime")


def default_peers(workload: str, device: str, precision: str) -> tuple[str, ...]:
    if device == "cpu":
        return ("onnxruntime",)
    if precision in ("fp32", "tf32") or workload == "faster_rcnn":  # data-dependent shapes rule out a CUDA graph
        return ("eager",)
    return ("compiled",)


def graphed(call: Call) -> Call:
    for _ in range(4):
        call()
    gc.collect()  # device memory that is freed during a capture would spoil it
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()

    def replay(keep_alive: Call = call) -> object:
        graph.replay()
        return result

    return replay


def narrowed(net: nn.Module, args: list[Tensor], precision: str) -> tuple[nn.Module, list[Tensor]]:
    """The peers are handed narrow, channels-last input, while Ingot's time includes that conversion."""
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(args[0].dim())
    net = copy.deepcopy(net).to(DTYPES[precision])
    args = [a.to(DTYPES[precision]) if a.is_floating_point() else a for a in args]
    if layout is None:
        return net, args
    net = net.to(memory_format=layout)  # type: ignore[call-overload]
    return net, [args[0].contiguous(memory_format=layout), *args[1:]]


def eager(net: nn.Module, args: list[Tensor], precision: str) -> Callable[[], Call]:
    """In fp32 tensors, with TF32 convolutions as PyTorch has by default, unless the precision is strict."""
    if precision != "fp32":
        return lambda: lambda: net(*args)
    return lambda: tf32(convolutions=False, matmuls=False)(lambda: net(*args))


def frozen(net: nn.Module, args: list[Tensor], precision: str) -> Callable[[], Call]:
    """TorchScript, frozen and optimized for inference, under a CUDA graph."""
    net, args = narrowed(net, args, precision)

    def finish() -> Call:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # TorchScript is deprecated
            script = torch.jit.optimize_for_inference(torch.jit.trace(net, args, check_trace=False))
        return graphed(lambda: script(*args))

    return finish


class NotYet(Exception):
    """Stops a compiled network just before its first run."""


def compiled(net: nn.Module, args: list[Tensor], precision: str) -> Callable[[], Call]:
    """torch.compile with frozen weights, under a CUDA graph."""
    import torch._inductor.config as inductor

    inductor.freezing = True
    inductor.autotune_local_cache = False
    may_run = False

    def backend(graph: torch.fx.GraphModule, examples: list[Tensor]) -> Callable[..., Any]:
        run = torch._dynamo.lookup_backend("inductor")(graph, examples)

        def gated(*inputs: Tensor) -> Any:
            if not may_run:
                raise NotYet
            return run(*inputs)

        return gated

    net, args = narrowed(net, args, precision)
    fast = torch.compile(net, dynamic=False, backend=backend)
    with contextlib.suppress(NotYet):
        fast(*args)

    def finish() -> Call:
        nonlocal may_run
        may_run = True
        return graphed(lambda: fast(*args))

    return finish


TORCH_PEERS = {"eager": eager, "frozen": frozen, "compiled": compiled}


def onnx_runtime(model: Path, inputs: dict[str, Tensor]) -> Call:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", len(os.sched_getaffinity(0))))  # as Ingot
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {name: tensor.numpy() for name, tensor in inputs.items()}
    return lambda: tuple(map(torch.from_numpy, session.run(None, feed)))
