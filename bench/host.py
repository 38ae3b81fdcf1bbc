"""Times what a caller on the host sees: a run from NumPy to NumPy beside eager PyTorch, and the cost of `enqueue`."""

import argparse
import statistics
import tempfile
from pathlib import Path

import torch

import ingot
from measure import ingot_call
from timing import Call, median_ms, sample_cpu
from workload import as_tuple, distance
from workloads import WORKLOADS


def enqueue_us(call: Call, context: ingot.Context) -> float:
    """Each call finds the device idle, so none waits for room in its queue."""
    times = []
    for _ in range(200):
        times.append(sample_cpu(call))
        context.wait()
    return 1e3 * statistics.median(times)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", default="resnet18", choices=WORKLOADS)
    parser.add_argument("--device", default="cuda" if ingot.gpu_count() else "cpu")
    parser.add_argument("--precision", default="fp16")
    parser.add_argument("--seconds", type=float, default=1, help="for each way to run")
    args = parser.parse_args()

    workload = WORKLOADS[args.workload]
    net, inputs = workload.build(), workload.inputs(workload.shapes[-1])
    arrays = {name: tensor.numpy() for name, tensor in inputs.items()}
    with tempfile.TemporaryDirectory() as folder:
        workload.export(net, model := Path(folder, "model.onnx"))
        shapes = {name: array.shape for name, array in arrays.items()}
        samples = [workload.sample()] if workload.sampled else []
        engine = ingot.build(model, device=args.device, precision=args.precision, shapes=shapes, samples=samples)
    pinned = {name: engine.pinned_empty(array.shape, array.dtype) for name, array in arrays.items()}
    for name, array in arrays.items():
        pinned[name][...] = array
    net.to(args.device)

    def eager() -> tuple[torch.Tensor, ...]:
        return tuple(y.cpu() for y in as_tuple(net(*(x.to(args.device) for x in inputs.values()))))

    calls: dict[str, Call] = {
        "eager PyTorch": eager,
        "Ingot, pageable": lambda: tuple(map(torch.from_numpy, engine.run(arrays).values())),
        "Ingot, pinned": lambda: tuple(map(torch.from_numpy, engine.run(pinned).values())),
    }
    times, want = median_ms(calls, "cpu", args.seconds), eager()
    for name, ms in times.items():
        print(f"{name:16} {ms:9.3f} ms {times['eager PyTorch'] / ms:6.2f}x  error {distance(calls[name](), want):.1e}")
    if args.device != "cpu":
        context, on_device = engine.context(), {name: x.to(args.device) for name, x in inputs.items()}
        call = ingot_call(context, on_device, want, args.device)
        print(f"enqueue takes {enqueue_us(call, context):.1f} us of host time")


if __name__ == "__main__":
    main()
