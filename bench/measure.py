"""Measures one workload at one shape, beside its peers. Each such row has a process of its own.

`prepare` runs in many processes at once, and `measure` in one at a time.
"""

import functools
import gc
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.dlpack import from_dlpack
from torch.utils.flop_counter import FlopCounterMode

import ingot
import peers
from jobs import Job
from timing import DTYPES, QUANTIZED, Call, bandwidth, matmul_rate, median_ms, tf32
from workload import Shape, as_tuple
from workloads import QUANTIZED_TOLERANCE, WORKLOADS

Limits = tuple[float, float]  # operations and bytes per second


def memory_outside_torch(device: str) -> int:
    if device == "cpu":
        return 0
    gc.collect()
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info(device)
    return total - free - torch.cuda.memory_reserved(device)


def ingot_call(context: ingot.Context, inputs: dict[str, Tensor], want: tuple[Tensor, ...], device: str) -> Call:
    """Outputs whose sizes the data decides are left to `run`, which also waits for them."""
    if any(-1 in shape for shape in context.known_output_shapes({k: x.shape for k, x in inputs.items()}).values()):
        return lambda: tuple(map(from_dlpack, context.run(inputs).values()))
    outputs = {f"output_{k}": torch.zeros(w.shape, dtype=w.dtype, device=device) for k, w in enumerate(want)}
    results = tuple(outputs.values())
    stream = 0 if device == "cpu" else torch.cuda.current_stream().cuda_stream

    def call() -> object:
        context.enqueue(inputs, outputs, stream=stream)
        return results

    return call


@functools.cache
def network(workload: str) -> nn.Module:
    return WORKLOADS[workload].build()


@functools.cache
def reference(workload: str, shape: Shape, device: str) -> tuple[dict[str, Tensor], tuple[Tensor, ...], int]:
    """The inputs, the strict fp32 outputs, and the operations that they took."""
    net = network(workload).to(device)
    torch.manual_seed(1)
    inputs = {key: tensor.to(device) for key, tensor in WORKLOADS[workload].inputs(shape).items()}
    with tf32(convolutions=False, matmuls=False), FlopCounterMode(display=False) as counter:
        want = as_tuple(net(*inputs.values()))
    return inputs, want, counter.get_total_flops()


@functools.cache
def torch_peer(name: str, workload: str, shape: Shape, precision: str, device: str) -> Callable[[], Call]:
    inputs, _, _ = reference(workload, shape, device)
    return functools.cache(peers.TORCH_PEERS[name](network(workload), list(inputs.values()), precision))


def start_device(device: str) -> None:
    """Brings up the driver and its libraries, so that no engine's load time or memory includes them."""
    import onnx.parser

    if device != "cpu":
        torch.cuda.set_device(device)
    graph = "g (float[1] x) => (float[1] y) { y = Relu(x) }"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')
    ingot.build(model, device=device).run({"x": torch.ones(1)})


@torch.no_grad()
def prepare(jobs: list[Job], shape: Shape) -> None:
    """All that needs no timing. The jobs are of one workload, which the row of their first shape exports."""
    first = jobs[0]
    start_device(first.device)
    if shape == first.shapes[0]:
        first.model.parent.mkdir(exist_ok=True)
        WORKLOADS[first.workload].export(network(first.workload), first.model)
    reference(first.workload, shape, first.device)
    torch.backends.cudnn.benchmark = True
    for job in jobs:
        for name in set(job.peers) & peers.TORCH_PEERS.keys():
            torch_peer(name, job.workload, shape, job.peer_precision, job.device)


def limits(device: str, precision: str) -> Limits:
    return matmul_rate(device, precision), bandwidth(device)


@torch.no_grad()
def measure(job: Job, shape: Shape, rates: Limits) -> dict[str, Any]:
    workload = WORKLOADS[job.workload]
    inputs, want, operations = reference(job.workload, shape, job.device)
    memory_before = memory_outside_torch(job.device)
    start = time.perf_counter()
    engine = ingot.load(job.engine, device=job.device)
    load = time.perf_counter() - start
    calls = {"ingot": ingot_call(engine.context(), inputs, want, job.device)}
    calls["ingot"]()
    memory = memory_outside_torch(job.device) - memory_before

    for name in job.peers:
        if name == "onnxruntime":
            calls[name] = peers.onnx_runtime(job.model, inputs)
        else:
            calls[name] = torch_peer(name, job.workload, shape, job.peer_precision, job.device)()
    times = median_ms(calls, job.device, job.seconds)
    errors = {name: workload.error(call(), want) for name, call in calls.items()}

    parameters = sum(p.numel() for p in network(job.workload).parameters())
    least_bytes = parameters * (DTYPES | QUANTIZED)[job.precision].itemsize
    least_bytes += sum(tensor.nbytes for tensor in (*inputs.values(), *want))
    limit_ms = 1e3 * max(operations / rates[0], least_bytes / rates[1])
    best = min(job.peers, key=times.__getitem__, default=None)
    facts = engine.describe()
    return {
        "engine": {
            "hardware": facts["hardware"],
            "load_s": load,
            "weight_bytes": facts["weight_bytes"],
            "arena_bytes": max((plan["arena_bytes"] for plan in facts["plans"]), default=0),
            "device_bytes": None if job.device == "cpu" else memory,
        },
        "shape": shape,
        "gflop": operations / 1e9,
        "ms": times["ingot"],
        "error": errors["ingot"],
        "tolerance": (QUANTIZED_TOLERANCE | workload.tolerance)[job.precision],
        "peers": {name: {"ms": times[name], "error": errors[name]} for name in job.peers},
        "best_peer": best,
        "speedup": times[best] / times["ingot"] if best else None,
        "limit_ms": limit_ms,
        "share_of_limit": limit_ms / times["ingot"],
    }
