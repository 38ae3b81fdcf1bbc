"""Times `context.run` of BERT-base, with arrays on the device, at 40 shapes that it has not met."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import ingot
from workloads import WORKLOADS

SHAPES = [(1 + 7 * k % 16, 9 + 37 * k % 240) for k in range(40)]
RANGES = {"no ranges": None, "with ranges": dict.fromkeys(("ids", "mask"), ((1, 8), (8, 128), (16, 256)))}


def milliseconds(context: ingot.Context, inputs: dict[str, torch.Tensor]) -> float:
    start = time.perf_counter()
    context.run(inputs)
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--precision", default="fp16")
    arguments = parser.parse_args()

    workload = WORKLOADS["bert"]
    warm_up, *feeds = (
        {name: tensor.to(arguments.device) for name, tensor in workload.inputs(shape).items()}
        for shape in [(2, 64), *SHAPES]
    )
    print(f"{'ms, mean and median':<20}{'first met':>16}{'met again':>16}  plans")
    with tempfile.TemporaryDirectory() as folder:
        workload.export(workload.build(), path := Path(folder, "model.onnx"))
        for title, ranges in RANGES.items():
            engine = ingot.build(path, device=arguments.device, precision=arguments.precision, shapes=ranges)
            context = engine.context()
            context.run(warm_up)
            rounds = [[milliseconds(context, inputs) for inputs in feeds] for _ in range(2)]
            figures = "".join(f"{np.mean(times):8.3f}{np.median(times):8.3f}" for times in rounds)
            print(f"{title:<20}{figures}{len(engine.describe()['plans']):>7}")


if __name__ == "__main__":
    main()
