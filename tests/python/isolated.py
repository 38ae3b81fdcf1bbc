"""Runs a test's code in a process of its own, where it may be limited, killed or given another device."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import ingot

PROGRAM = Path(ingot.__file__).parent / "bin" / "ingot"
SIMULATOR = Path(ingot.__file__).parents[2] / "tests" / "simulator"
needs_gpu = pytest.mark.skipif(ingot.gpu_count() == 0, reason="no GPU")
needs_simulator = pytest.mark.skipif(not (SIMULATOR / "libcuda.so.1").exists(), reason="no simulator")

PRELUDE = """
import os, resource, sys, threading
import numpy as np, ingot

model = sys.stdin.buffer.read()

def refusal(call, *arguments):
    try:
        call(*arguments)
    except ingot.Error as error:
        return str(error)
    raise AssertionError("it did not fail")

def most_threads(work):
    counts, done = [], threading.Event()
    def watch():
        while not done.wait(1e-4):
            counts.append(len(os.listdir("/proc/self/task")) - 1)
    (watcher := threading.Thread(target=watch)).start()
    while len(counts) < 200:
        work()
    done.set()
    watcher.join()
    return sorted(counts)[-10]  # a thread that is ending may be counted beside its successor

def memory(kind):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith(kind))
"""


def environment(device="cpu", **variables):
    """Without a GPU, `cuda` is the simulator of the build tree."""
    if device == "cuda" and ingot.gpu_count() == 0:
        if not (SIMULATOR / "libcuda.so.1").exists():
            pytest.skip("no GPU and no simulator")
        variables["INGOT_LIBRARY_PATH"] = SIMULATOR
    variables["PYTHONPATH"] = PROGRAM.parents[2]
    return os.environ | {name: str(value) for name, value in variables.items()}


def run_python(code, model, device="cpu", **variables):
    """Gives what the code prints. It sees PRELUDE, `device`, and the bytes of `model`."""
    source = f"{PRELUDE}\ndevice = {device!r}\n{textwrap.dedent(code)}"
    done = subprocess.run(
        [sys.executable, "-c", source],
        env=environment(device, **variables),
        capture_output=True,
        input=model.SerializeToString(),
    )
    assert done.returncode == 0, f"status {done.returncode}: {done.stderr.decode()}"
    return done.stdout.decode()


def run_simulated(code, model, **variables):
    """As `run_python`, on the simulator even if there is a GPU. The code can ask `simulator` for its counts."""
    opening = f"import ctypes\nsimulator = ctypes.CDLL({str(SIMULATOR / 'libcuda.so.1')!r})\n"
    return run_python(opening + textwrap.dedent(code), model, "cuda", INGOT_LIBRARY_PATH=SIMULATOR, **variables)
