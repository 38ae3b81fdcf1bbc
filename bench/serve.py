"""Prints the throughput and latency of `ingot serve` beside the bare engine's, for requests of one row."""

import argparse
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import ingot
from servers import Arrays, Infer, Server, loopback_cluster, ray_folder, run_clients, serving
from workloads import WORKLOADS

DISTINCT_REQUESTS = 8
TOLERANCE = 1e-2  # relative L2: above a change of kernels with the batch, and far below another request's result


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--workload", choices=["resnet18", "resnet50"], default="resnet18", help="the network")
    add("--device", choices=["cpu", "cuda"], default="cuda" if ingot.gpu_count() else "cpu", help="where it runs")
    add("--precision", default="fp32", help="the engine's")
    add("--clients", type=int, nargs="+", default=[1, 64], help="each waits for its reply before it asks again")
    add("--seconds", type=float, default=10, help="for each line")
    add("--nodes", type=int, default=1, help="above 1, a cluster on loopback with a CPU replica on each node")
    arguments = parser.parse_args()
    if arguments.nodes > 1 and arguments.device != "cpu":
        parser.error("--nodes needs --device cpu")
    return arguments


def report(label: str, rows_per_second: float, latencies: list[float], rows_per_run: float) -> None:
    p50, p99 = 1e3 * np.percentile(latencies, [50, 99])
    print(f"| {label} | {rows_per_second:.1f} | {p50:.2f} | {p99:.2f} | {rows_per_run:.1f} | {len(latencies)} |")


def time_engine(engine: ingot.Engine, requests: list[Arrays], rows: int, seconds: float) -> None:
    batch = {name: np.concatenate([requests[k % len(requests)][name] for k in range(rows)]) for name in requests[0]}
    engine.run(batch)
    latencies: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline:
        engine.run(batch)
        latencies.append(time.perf_counter() - start)
    report(f"`engine.run`, batch {rows}", rows * len(latencies) / sum(latencies), latencies, rows)


def load(server: Server, cases: list[tuple[Arrays, Arrays]], clients: int, seconds: float) -> tuple[list[float], float]:
    """Each request's time, and that of all. Every reply is checked."""
    latencies: list[float] = []

    async def client(turn: int, infer: Infer) -> None:
        deadline = time.perf_counter() + seconds
        while (start := time.perf_counter()) < deadline:
            request, expected = cases[(turn := turn + 1) % len(cases)]
            outputs = await infer(request)
            latencies.append(time.perf_counter() - start)
            for name, wanted in expected.items():
                if not np.linalg.norm(outputs[name] - wanted) <= TOLERANCE * np.linalg.norm(wanted):
                    raise RuntimeError(f"the server's '{name}' differs from the engine's")

    return latencies, run_clients(server, clients, client)


def main() -> None:
    arguments = parse_arguments()
    workload = WORKLOADS[arguments.workload]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        print(f"building {arguments.workload}", file=sys.stderr)
        workload.export(workload.build(), folder / "model.onnx")
        engine = ingot.build(
            folder / "model.onnx", device=arguments.device, precision=arguments.precision, shapes=workload.profile()
        )
        engine.save(folder / "model.ingot")
        requests = [
            {name: tensor.numpy() for name, tensor in workload.inputs(workload.shapes[0]).items()}
            for _ in range(DISTINCT_REQUESTS)
        ]
        cases = [(request, engine.run(request)) for request in requests]

        cores = len(os.sched_getaffinity(0))
        print(f"{arguments.workload}, {engine.precision} on {engine.describe()['hardware']}", end="; ")
        print(f"{arguments.nodes} Ray nodes and the clients share {cores} cores\n")
        print("| | Rows/s | p50, ms | p99, ms | Rows a run | Samples |\n| --- | --- | --- | --- | --- | --- |")
        for rows in (1, workload.shapes[-1][0]):
            time_engine(engine, requests, rows, arguments.seconds)

        options = [f"--device={arguments.device}", f"--max-queue={max(arguments.clients)}"]
        if arguments.nodes > 1:
            cpus = max(1, cores // arguments.nodes)
            address = stack.enter_context(loopback_cluster(arguments.nodes, cpus))
            options += [f"--address={address}", f"--replicas={arguments.nodes}", f"--cpus-per-replica={cpus}"]
        else:
            stack.enter_context(ray_folder())
        server = stack.enter_context(serving(folder / "model.ingot", *options))
        for clients in arguments.clients:
            load(server, cases, clients, arguments.seconds / 5)  # warms every replica up
            runs = server.total("ingot_runs_total")
            latencies, seconds = load(server, cases, clients, arguments.seconds)
            runs = server.total("ingot_runs_total") - runs
            label = f"Served, {clients} client{'s' * (clients > 1)}"
            report(label, len(latencies) / seconds, latencies, len(latencies) / runs)


if __name__ == "__main__":
    main()
