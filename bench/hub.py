"""Runs models of the Hugging Face hub with default settings beside ONNX Runtime, at shapes that neither has met."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import ingot
from hub_forms import EIGHT_BIT_FORMS, FORMS
from hub_models import MODELS, Array, Feed

ALL = MODELS | FORMS | EIGHT_BIT_FORMS
SPIN_SECONDS = 0.25  # a thread pool spins for less than this after its last job

Runner = Callable[[Feed], Array]


def onnx_runtime(path: Path, threads: int) -> Runner:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)[0]


def first_output(engine: ingot.Engine) -> Runner:
    return lambda feed: next(iter(engine.run(feed).values()))


def timed(run: Runner, feeds: list[Feed]) -> tuple[list[float], list[Array]]:
    """The milliseconds of all runs but the first, and their results."""
    time.sleep(SPIN_SECONDS)
    run(feeds[0])
    times, results = [], []
    for feed in feeds[1:]:
        start = time.perf_counter()
        results.append(run(feed))
        times.append(1e3 * (time.perf_counter() - start))
    return times, results


def fetched(name: str, folder: Path) -> Path:
    path = folder / f"{name}.onnx"
    return path if path.exists() else ALL[name].fetch(path)


def compare(name: str, folder: Path, device: str, threads: int, rounds: int) -> tuple[str, bool]:
    """A row of the table, and whether the results are right. Each round loads both runtimes anew."""
    model, path = ALL[name], fetched(name, folder)
    feeds = list(model.feeds())
    times, builds = [], []
    for _ in range(rounds):
        start = time.perf_counter()
        engine = ingot.build(path, device=device, threads=threads if device == "cpu" else None)
        builds.append(time.perf_counter() - start)
        own_times, results = timed(first_output(engine), feeds)
        peer_times, peer_results = timed(onnx_runtime(path, threads), feeds)
        times.append((own_times, peer_times))
    ms, peer_ms = np.min(times, axis=0).mean(axis=1)
    if name in EIGHT_BIT_FORMS:
        exact = timed(onnx_runtime(fetched("minilm", folder), threads), feeds)[1]
        own, peers = (statistics.fmean(map(model.error, side, exact)) for side in (results, peer_results))
        error = own / peers
    else:
        error = model.pooled(map(model.error, results, peer_results))
    row = f"{ms:>10.1f}{peer_ms:>14.1f}{peer_ms / ms:>10.2f}{error:>10.3g}{min(builds):>10.1f}"
    return f"{row}{len(engine.describe()['plans']):>7}", error <= model.tolerance


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=ALL, default=list(ALL), metavar="NAME", help=", ".join(ALL))
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, len(os.sched_getaffinity(0))}))
    parser.add_argument("--device", default="cpu", help="Ingot's; ONNX Runtime stays on the CPU")
    parser.add_argument("--rounds", type=int, default=3, help="each shape counts with its least time in so many")
    parser.add_argument("--folder", type=Path, help="keep the exported models here")
    arguments = parser.parse_args()
    print(f"{'threads':>26}{'Ingot, ms':>10}{'ONNX Runtime':>14}{'speed-up':>10}{'error':>10}{'build, s':>10}  plans")
    all_right = True
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.models:
            for threads in arguments.threads:
                try:
                    row, is_right = compare(name, folder, arguments.device, threads, arguments.rounds)
                except Exception as error:  # one model's failure, in Ingot or elsewhere, must not cost the others
                    row, is_right = f"  {type(error).__name__}: {error}", False
                print(f"{name:<18}{threads:>8}{row}{'' if is_right else '  FAILED'}", flush=True)
                all_right &= is_right
    return int(not all_right)


if __name__ == "__main__":
    sys.exit(main())
