"""CUDA's rules for recording graphs, on a GPU or else on the simulator."""

import textwrap

import pytest

import ingot
from isolated import run_python
from operator_checks import make_model

NEGATE = make_model("(float[4] x) => (float[4] y) { y = Neg (x) }")

DRIVER = """
import ctypes, os
from ctypes import byref, c_void_p

engine = ingot.build(model, device=device, effort=0)
context = engine.context()
folder = os.environ.get("INGOT_LIBRARY_PATH", "")
cuda = ctypes.CDLL(folder + "/libcuda.so.1" if folder.endswith("simulator") else "libcuda.so.1")
primary, stream, graph, executable = (c_void_p() for _ in range(4))
GLOBAL_MODE, NON_BLOCKING = 0, 1
assert cuda.cuDevicePrimaryCtxRetain(byref(primary), 0) == cuda.cuCtxPushCurrent_v2(primary) == 0
assert cuda.cuStreamCreate(byref(stream), NON_BLOCKING) == 0

x, y = engine.pinned_empty([4]), engine.pinned_empty([16, 4])
x[:] = 1, 0, 3, 4

def enqueue(row=0):
    arrays = [ingot.RawArray(array.ctypes.data, [4], "float32") for array in (x, y[row])]
    context.enqueue({"x": arrays[0]}, {"y": arrays[1]}, stream.value)

def record(work):
    assert cuda.cuStreamBeginCapture_v2(stream, GLOBAL_MODE) == 0
    work()
    assert cuda.cuStreamEndCapture(stream, byref(graph)) == 0

enqueue()
context.wait()
"""


def run(code, model=NEGATE, **variables):
    return run_python(DRIVER + textwrap.dedent(code), model, "cuda", **variables).strip()


def test_a_run_can_be_part_of_the_callers_graph():
    code = """
        record(enqueue)
        x *= 2
        assert cuda.cuGraphInstantiateWithFlags(byref(executable), graph, ctypes.c_ulonglong(0)) == 0
        assert cuda.cuGraphLaunch(executable, stream) == cuda.cuStreamSynchronize(stream) == 0
        print(y[0].astype(int).tolist())
    """
    assert run(code) == "[-2, 0, -6, -8]"


def test_a_run_that_waits_for_the_device_refuses_to_be_recorded():
    model = make_model("(float[4] x) => (float[?] y) { kept = Cast <to = 9> (x)  y = Compress (x, kept) }")
    refusal, shapes = run(
        "record(lambda: print(refusal(enqueue)))\nenqueue()\nprint(context.result_shapes())", model
    ).splitlines()
    assert "cannot be recorded in a CUDA graph" in refusal
    assert shapes == "{'y': (3,)}"


def test_an_engine_can_come_and_go_while_the_caller_records():
    code = 'record(lambda: print(ingot.deserialize(engine.serialize()).run({"x": x})["y"].astype(int).tolist()))'
    assert run(code) == "[-1, 0, -3, -4]"


BESIDE_WAITS = """
    import itertools, threading, time

    def wait_for_the_device():
        cuda.cuCtxPushCurrent_v2(primary)
        while len(refused) < 3 and time.monotonic() < deadline:
            if cuda.cuCtxSynchronize() != 0:
                refused.append(True)

    refused, deadline, rows = [], time.monotonic() + {seconds}, itertools.cycle(range(len(y)))
    (thread := threading.Thread(target=wait_for_the_device, daemon=True)).start()
    while thread.is_alive():
        y[row := next(rows)] = 0  # more addresses than a context keeps graphs for
        enqueue(row)
        context.wait()
        assert (y[row] == -x).all()
    print(len(refused))
"""


@pytest.mark.skipif(ingot.gpu_count() > 0, reason="the real driver can crash in the thread that waits")
def test_a_run_survives_another_threads_wait_for_the_device():
    assert run(BESIDE_WAITS.format(seconds=60)) == "3"


def test_without_graphs_other_threads_may_wait_for_the_device():
    assert run(BESIDE_WAITS.format(seconds=1), INGOT_CUDA_GRAPHS=0) == "0"
