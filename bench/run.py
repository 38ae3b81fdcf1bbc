"""Exports the workloads, runs Ingot and its peers on them, checks the error, and prints times and ratios."""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

import ingot
import measure
import peers
from jobs import Job, build
from timing import DTYPES, QUANTIZED
from workloads import TORCHVISION, WORKLOADS


def workload_choice(text: str) -> tuple[str, list[str]]:
    name, *precisions = text.split(":")
    for word, known in [(name, [*WORKLOADS]), *((precision, [*DTYPES, *QUANTIZED]) for precision in precisions)]:
        if word not in known:
            raise argparse.ArgumentTypeError(f"expected one of {', '.join(known)}, found '{word}'")
    return name, precisions


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--workloads",
        nargs="+",
        type=workload_choice,
        default=[("resnet18", []), ("resnet50", [])],
        metavar="NAME[:PRECISION]...",
        help=f"of {', '.join(n for n in WORKLOADS if n not in TORCHVISION)}, or a classifier of torchvision's; "
        "default: resnet18 and resnet50",
    )
    add("--precisions", nargs="+", choices=DTYPES | QUANTIZED, help="default: fp16 and tf32 on a GPU, fp32 on the CPU")
    add("--peers", nargs="+", choices=[*peers.NAMES, "none"], help="default: the peers of each precision")
    add("--batches", nargs="+", type=int, help="time only these of a workload's batches")
    add("--device", help="cpu, cuda or cuda:N; default: the first GPU, else the CPU")
    add("--seconds", type=float, help="for each runtime and shape; default: 0.5 on a GPU, 3 on the CPU")
    add("--effort", type=int, help="the build's tuning effort; default: Ingot's own")
    add("--profile-per-shape", action="store_true", help="give each shape a profile, instead of one range for all")
    add("--keep-cache", action="store_true", help="build once with the usual cache, instead of cold and then cached")
    add("--at-once", type=int, default=4, help="the shapes whose peers compile side by side, in some 3 GB each")
    add("--folder", type=Path, help="keep the models and engines here")
    add("--json", type=Path, metavar="FILE", help="write the results here too")
    arguments = parser.parse_args()

    device = arguments.device or ("cuda" if ingot.gpu_count() > 0 else "cpu")
    arguments.device = "cuda:0" if device == "cuda" else device
    if device != "cpu" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; install its CUDA build, or give --device cpu")
    usable = {"none", "eager", *(["onnxruntime"] if device == "cpu" else ["frozen", "compiled"])}
    if unusable := set(arguments.peers or ()) - usable:
        parser.error(f"these peers do not run on {device}: {', '.join(sorted(unusable))}")
    return arguments


def make_jobs(arguments: argparse.Namespace, folder: Path) -> list[Job]:
    on_cpu = arguments.device == "cpu"
    jobs = []
    for name, precisions in dict(arguments.workloads).items():
        shapes = tuple(s for s in WORKLOADS[name].shapes if not arguments.batches or s[0] in arguments.batches)
        for precision in precisions or arguments.precisions or (["fp32"] if on_cpu else ["fp16", "tf32"]):
            chosen = arguments.peers or peers.default_peers(name, arguments.device, precision)
            job = Job(
                workload=name,
                precision=precision,
                device=arguments.device,
                shapes=shapes,
                peers=tuple(peer for peer in chosen if peer != "none"),
                seconds=arguments.seconds or (3.0 if on_cpu else 0.5),
                effort=arguments.effort,
                profile_per_shape=arguments.profile_per_shape,
                keep_cache=arguments.keep_cache,
                folder=folder,
            )
            if shapes:
                jobs.append(job)
    return jobs


def waves(jobs: list[Job], most_rows: int) -> list[list[Job]]:
    """Whole workloads together, up to so many shapes."""
    groups: list[list[Job]] = []
    for job in jobs:
        shapes = {other.workload: len(other.shapes) for other in groups[-1]} if groups else {}
        if not groups or (job.workload not in shapes and sum(shapes.values()) + len(job.shapes) > most_rows):
            groups.append([])
        groups[-1].append(job)
    return groups


def run_wave(jobs: list[Job], limits: dict[str, measure.Limits]) -> Iterator[dict[str, Any]]:
    """Nothing is timed until every row is prepared. Adds the limits that are missing."""
    with ExitStack() as stack:
        rows = {
            row: stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            for row in dict.fromkeys((job.workload, shape) for job in jobs for shape in job.shapes)
        }
        print(f"preparing {', '.join(dict.fromkeys(job.workload for job in jobs))}", file=sys.stderr)
        preparing = {
            (name, shape): process.submit(measure.prepare, [job for job in jobs if job.workload == name], shape)
            for (name, shape), process in rows.items()
        }
        wait(preparing.values())
        for job in jobs:
            result: dict[str, Any] = {"workload": job.workload, "precision": job.precision, "runs": []}
            try:
                for shape in job.shapes:
                    preparing[job.workload, shape].result()
                result |= build(job)
                for shape in job.shapes:
                    process = rows[job.workload, shape]
                    if job.precision not in limits:
                        limits[job.precision] = process.submit(measure.limits, job.device, job.precision).result()
                    run = process.submit(measure.measure, job, shape, limits[job.precision]).result()
                    result |= run.pop("engine")
                    result["runs"].append(run)
            except Exception as error:  # one row's failure, in Ingot or in a peer, must not cost the others
                result["failure"] = f"{type(error).__name__}: {error}"
            yield result


def print_result(result: dict[str, Any]) -> None:
    title = f"\n{result['workload']} in {result['precision']}"
    if "failure" in result:
        print(f"{title} FAILED: {result['failure']}", flush=True)
        return
    cold = "" if result["cold_build_s"] is None else f"{result['cold_build_s']:.1f} s cold, "
    used = "" if result["device_bytes"] is None else f", {result['device_bytes'] / 1e6:.0f} MB in all"
    print(f"{title} on {result['hardware']}")
    print(f"  build {cold}{result['cached_build_s']:.1f} s cached; load {result['load_s']:.2f} s", end="; ")
    print(f"weights {result['weight_bytes'] / 1e6:.0f} MB, activations {result['arena_bytes'] / 1e6:.0f} MB{used}")
    print(f"  {'shape':<18}{'ms':>9}{'speed-up':>10}{'of limit':>10}{'error':>10}  peers (ms, error)")
    for run in result["runs"]:
        speedup = f"{run['speedup']:.2f}x" if run["speedup"] else "-"
        others = ", ".join(f"{name} ({peer['ms']:.3f}, {peer['error']:.1e})" for name, peer in run["peers"].items())
        verdict = "" if run["error"] <= run["tolerance"] else f"  WRONG: the tolerance is {run['tolerance']:.0e}"
        shape = "x".join(map(str, run["shape"]))
        print(f"  {shape:<18}{run['ms']:>9.3f}{speedup:>10}{run['share_of_limit']:>10.0%}", end="")
        print(f"{run['error']:>10.1e}  {others}{verdict}", flush=True)


def main() -> int:
    arguments = parse_arguments()
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")  # for each row
    report: dict[str, Any] = {"device": arguments.device, "ingot": ingot.__version__, "torch": torch.__version__}
    report["results"] = []
    limits: dict[str, measure.Limits] = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        if not (jobs := make_jobs(arguments, folder)):
            sys.exit(f"no workload has the batches {arguments.batches}")
        for result in (result for wave in waves(jobs, arguments.at_once) for result in run_wave(wave, limits)):
            print_result(result)
            report["results"].append(result)
            report["limits"] = {
                precision: {"matmul_tflops": rate / 1e12, "bandwidth_gb_s": bandwidth / 1e9}
                for precision, (rate, bandwidth) in limits.items()
            }
            if arguments.json:  # after each, so that a run that is cut short leaves what it has
                arguments.json.write_text(json.dumps(report, indent=2).replace("Infinity", "null") + "\n")
    for precision, (rate, bandwidth) in limits.items():
        print(f"limits in {precision}: {rate / 1e12:.3g} TFLOP/s, {bandwidth / 1e9:.0f} GB/s")
    results = report["results"]
    return int(any("failure" in r or any(run["error"] > run["tolerance"] for run in r["runs"]) for r in results))


if __name__ == "__main__":
    sys.exit(main())
