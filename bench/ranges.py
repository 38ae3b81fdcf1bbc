"""Times what a range of batches costs: against engines of fixed shapes, and for each item as the batch doubles."""

import argparse
import tempfile
from pathlib import Path

import torch

import ingot
from measure import ingot_call
from timing import Call, median_ms
from workload import as_tuple
from workloads import BATCH, WORKLOADS


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--workload", default="resnet18", choices=[n for n in WORKLOADS if WORKLOADS[n].dynamic == BATCH]
    )
    parser.add_argument("--device", default="cuda" if ingot.gpu_count() else "cpu")
    parser.add_argument("--precision", default="fp16")
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 3, 6, 10, 20, 32], help="within one range")
    parser.add_argument("--opt", type=int, default=10, help="the batch that both ranges are tuned for")
    parser.add_argument("--most", type=int, default=320, help="the end of the range in which the batch doubles")
    parser.add_argument("--seconds", type=float, default=0.1, help="for each engine and batch")
    args = parser.parse_args()

    workload = WORKLOADS[args.workload]
    net, item = workload.build(), workload.shapes[0][1:]
    with tempfile.TemporaryDirectory() as folder:
        workload.export(net, path := Path(folder, "model.onnx"))
        model = path.read_bytes()
    one = as_tuple(net(torch.zeros(1, *item)))

    def build(least: int, opt: int, most: int) -> ingot.Engine:
        shapes = {"input": ((least, *item), (opt, *item), (most, *item))}
        return ingot.build(model, device=args.device, precision=args.precision, shapes=shapes)

    def call(engine: ingot.Engine, batch: int) -> Call:
        inputs = {"input": torch.randn(batch, *item, device=args.device)}
        return ingot_call(engine.context(), inputs, tuple(y.expand(batch, *y.shape[1:]) for y in one), args.device)

    ranged = build(min(args.batches), args.opt, max(args.batches))
    print(f"{'batch':>5} {'range, ms':>10} {'fixed, ms':>10}")
    for batch in args.batches:
        calls = {"range": call(ranged, batch), "fixed": call(build(batch, batch, batch), batch)}
        within, fixed = median_ms(calls, args.device, args.seconds).values()
        print(f"{batch:5} {within:10.3f} {fixed:10.3f} {within / fixed - 1:+6.0%}", flush=True)

    wide = build(1, args.opt, args.most)
    print(f"{'batch':>5} {'ms':>10} {'us each':>10}")
    for batch in sorted({start << k for start in (1, 5) for k in range(args.most.bit_length())}):
        if batch <= args.most:
            (ms,) = median_ms({"": call(wide, batch)}, args.device, args.seconds).values()
            print(f"{batch:5} {ms:10.3f} {1e3 * ms / batch:10.2f}", flush=True)


if __name__ == "__main__":
    main()
