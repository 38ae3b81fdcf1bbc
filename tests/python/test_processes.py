"""Forks and Ctrl-C, each in a process of its own."""

import textwrap

import pytest

from isolated import run_python
from operator_checks import make_model

# oneDNN's convolution, Ingot's own products and a loop program, each large enough for the threads.
NETWORK = make_model(
    """(float[n, 8, 32, 32] x) => (float[n, 16, 16, 64] y) {
        a = Conv <strides = [2, 2], pads = [2, 2, 2, 2]> (x, w)  b = MatMul (a, m)  y = Softmax (b)
    }""",
    w=(16, 8, 5, 5),
    m=(16, 64),
)

FORKING = """
import multiprocessing, os, signal, threading

x = np.random.default_rng(0).standard_normal((48, 8, 32, 32), np.float32)
engine = ingot.build(model, device="cpu")
context = engine.context()
expected = context.run({"x": x})["y"]

def is_right(runner, batch):
    return np.allclose(runner.run({"x": x[:batch]})["y"], expected[:batch], atol=1e-5)

def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        os._exit(0 if work() else 1)
    return os.waitpid(child, 0)[1] == 0
"""


def run_forking(code):
    return run_python(FORKING + textwrap.dedent(code), NETWORK, OMP_NUM_THREADS=3).split()


def test_a_forked_child_runs_and_builds_with_threads():
    code = """
        def work():
            runs = [is_right(context, 48), is_right(engine, 5), is_right(ingot.build(model, device="cpu"), 7)]
            has_team = most_threads(lambda: is_right(context, 48)) >= 3
            return all(runs) and has_team and in_child(lambda: is_right(engine, 48))

        print(in_child(work), is_right(context, 48))
    """
    assert run_forking(code) == ["True", "True"]


def test_a_pool_of_forks_runs():
    code = """
        def work(batch):
            return is_right(engine, batch)

        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(all(pool.map_async(work, [48, 3, 48, 9]).get(20)))
    """
    assert run_forking(code) == ["True"]


def test_a_fork_beside_a_thread_that_runs_and_compiles():
    code = """
        def serve():
            while not done.is_set():
                for batch in range(1, 48):  # more shapes than an engine keeps plans for
                    context.run({"x": x[:batch]})

        done = threading.Event()
        (thread := threading.Thread(target=serve)).start()
        print(all(in_child(lambda: is_right(engine, 47 - k) and is_right(context, 48)) for k in range(8)))
        done.set()
    """
    assert run_forking(code) == ["True"]


def test_a_fork_after_pytorch_has_loaded_openmp_and_used_its_threads():
    code = """
        import subprocess
        source = "import torch; import sys, numpy as np, ingot; model = sys.stdin.buffer.read()" + FORKING
        source += "torch.rand(1 << 20).exp(); sys.exit(not in_child(lambda: is_right(engine, 48)))"
        print(subprocess.run([sys.executable, "-c", source], input=model).returncode)
    """
    assert run_python(f"FORKING = {FORKING!r}" + textwrap.dedent(code), NETWORK, OMP_NUM_THREADS=3).split() == ["0"]


# It adds 1 until the first element reaches 3, which one that starts beyond never does.
ENDLESS = make_model(
    """(float[4] x) => (float[4] y) <float one = {1}, float three = {3}, int64 first = {0}, bool yes = {1}> {
        y = Loop ("", yes, x) <body = step (int64 i, bool go, float[4] a) => (bool more, float[4] b) {
            b = Add (a, one)  head = Gather (b, first)  done = Equal (head, three)  more = Not (done)
        }>
    }"""
)

INTERRUPTING = """
import os, signal, threading, time

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(60)

def is_stopped(call):
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.monotonic()
    try:
        call()
    except KeyboardInterrupt:
        return time.monotonic() - start < 3
"""


def run_interrupting(code, model, device="cpu"):
    return run_python(INTERRUPTING + textwrap.dedent(code), model, device).split()


@pytest.mark.parametrize("where", ["cpu", "cuda"])
def test_ctrl_c_ends_an_endless_loop(where):
    code = """
        engine = ingot.build(model, device=device, effort=0)
        context, ends, endless = engine.context(), np.zeros(4, "f"), np.full(4, 9, "f")
        for runner in (context, engine):
            print(is_stopped(lambda: runner.run({"x": endless})), (runner.run({"x": ends})["y"] == 3).all())
        print(is_stopped(lambda: engine.run({"x": np.tile(endless, 3)}, tile=[4], overlap=0)))
    """
    assert run_interrupting(code, ENDLESS, where) == ["True"] * 5


def test_ctrl_c_ends_tensorrts_execute():
    code = """
        import ingot.trt as trt

        runtime = trt.Runtime(trt.Logger())
        runtime.device = "cpu"
        engine = runtime.deserialize_cuda_engine(ingot.build(model, device="cpu").serialize())
        context = engine.create_execution_context()
        x, y = np.full(4, 9, "f"), np.zeros(4, "f")
        print(is_stopped(lambda: context.execute_v2([x.ctypes.data, y.ctypes.data])))
        x[:] = 0
        print(context.execute_v2([x.ctypes.data, y.ctypes.data]), (y == 3).all())
    """
    assert run_interrupting(code, ENDLESS) == ["True"] * 3


def test_ctrl_c_ends_a_long_chain_of_steps():
    nodes = " ".join(f"v{k + 1} = MatMul (v{k}, v0)" for k in range(1500))
    model = make_model(f"(float[n, n] v0) => (float[n, n] v1500) {{ {nodes} }}")
    code = """
        context = ingot.build(model, device="cpu", shapes={"v0": ((2, 2), (64, 64), (1536, 1536))}).context()
        print(is_stopped(lambda: context.run({"v0": np.eye(1536, dtype="f")})))
        print((context.run({"v0": np.eye(2, dtype="f")})["v1500"] == np.eye(2)).all())
    """
    assert run_interrupting(code, model) == ["True", "True"]
