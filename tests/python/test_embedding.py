"""What a host program relies on: kinds of error, an environment for each engine, and unsupported parts by node."""

import gc
import os
import pickle
import weakref

import numpy as np
import pytest

import ingot
from isolated import needs_simulator, run_python, run_simulated
from operator_checks import make_model

NEGATE = make_model("(float[n] x) => (float[n] y) { y = Neg (x) }")
PAIRS = make_model("(float[n] x) => (float[2,?] y) { y = Reshape (x, to) }", to=[2, -1])
MISMATCHED = make_model("(float[n,2] x, float[3] z) => (float[n,2] y) { y = Add (x, z) }")
PICK = make_model("(float[4] x, int64[1] i) => (float[1] y) { y = Gather (x, i) }")
FOREIGN = make_model(
    """(float[2] x, bool c, string[1] words, string[1] spare) => (float[2] y, string[1] same) {
      [fine] a = Neg (x)
      [odd] b = Frobnicate (a)
      [choice] y = If (c) <then_branch = t () => (float[2] u) { [inner] u = Relu <shade = 1> (b) },
                           else_branch = e () => (float[2] v) { v = Abs (b) }>
      [text] same = Identity (words)
    }"""
)


def build(model, **options):
    return ingot.build(model, **{"device": "cpu"} | options)


def zeros(*shape):
    return np.zeros(shape, "f")


@pytest.mark.parametrize(
    ("kind", "action"),
    [
        ("input", lambda: build(NEGATE, effort=9)),
        ("input", lambda: build(NEGATE, threads=0)),
        ("input", lambda: build(NEGATE, logger="loud")),
        ("input", lambda: build("no such file.onnx")),
        ("input", lambda: build(NEGATE, shapes={"z": (1,)})),
        ("input", lambda: build(PAIRS, shapes={"x": (3,)})),
        ("input", lambda: build(PAIRS).run({"x": zeros(3)})),
        ("input", lambda: build(PICK).run({"x": zeros(4), "i": np.array([9])})),
        ("model", lambda: build(b"not a model")),
        ("model", lambda: build(MISMATCHED)),
        ("model", lambda: build(MISMATCHED, shapes={"x": (1, 2)})),
        ("model", lambda: ingot.deserialize(build(NEGATE).serialize()[:-9])),
        ("unsupported", lambda: build(FOREIGN)),
        ("unsupported", lambda: build(ingot.Model(FOREIGN, strict=False))),
        ("unsupported", lambda: ingot.Model(FOREIGN, strict=False).infer(["a"])),
        (
            "unsupported",
            lambda: build(make_model("(float[1] x) => (float[1] y) { s = Cast <to = 8> (x)  y = Neg (x) }")),
        ),
        ("device", lambda: build(NEGATE, device="cuda:99")),
    ],
)
def test_kinds(kind, action):
    with pytest.raises(ingot.Error) as caught:
        action()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.kind, str(copy)) == (kind, str(caught.value))


@pytest.mark.parametrize("where", ["cpu", "cuda"])
def test_lack_of_memory_has_its_kind_and_the_engine_runs_again(where):
    code = """
        engine = ingot.build(model, device=device, effort=0)
        def run(count):
            return engine.run({"x": np.ones(1, "f"), "n": np.array([count])})["y"]
        if device == "cpu":
            resource.setrlimit(resource.RLIMIT_AS, (memory("VmSize") + 2**32,) * 2)
        try:
            run(2**37)
        except ingot.Error as error:
            print(error.kind, run(3))
    """
    model = make_model("(float[1] x, int64[1] n) => (float[?] y) { y = Expand (x, n) }")
    assert run_python(code, model, where) == "out_of_memory [1. 1. 1.]\n"


def test_unsupported_parts_by_node():
    parts = ingot.Model(FOREIGN, strict=False).unsupported()
    assert [part.node for part in parts] == ["odd", "choice", "text", "text", ""]
    assert parts[0].type == "Frobnicate" and parts[0].reason.startswith("unsupported operator")
    assert parts[1].reason == "node 'inner' (Relu): unsupported attribute 'shade'"
    assert "'spare'" in parts[4].reason
    assert ingot.Model(NEGATE).unsupported() == []


def test_two_engines_log_apart_in_builds_and_rebuilds(messages):
    model = make_model(
        "(float[n,2] x) => (float[n,2] y) { a = MatMul (x, w)  y = MatMul (a, w) }", w=64 * np.eye(2, dtype="f")
    )
    first, second = [], []
    engine = build(model, precision="fp16", logger=lambda _, text: first.append(text))
    assert "time of a" in "".join(first)
    context = ingot.deserialize(engine.serialize(), logger=lambda _, text: second.append(text)).context()
    before = list(first)
    gc.collect()
    assert context.run({"x": zeros(1, 2) + 4096})["y"][0, 0] == 2**24
    assert "being rebuilt" in "".join(second)
    assert first == before and messages == []


def test_a_fault_that_no_call_waits_for_reaches_its_own_logger():
    code = """
        import queue

        ingot.set_logger(lambda severity, message: print("default:", message))
        heard = [queue.Queue(), queue.Queue()]
        engines = [
            ingot.build(model, device=device, effort=0, logger=lambda s, text, q=q: s == "error" and q.put(text))
            for q in heard
        ]
        x, i, y = (engines[0].pinned_empty([n], t) for n, t in ((4, "float32"), (1, "int64"), (1, "float32")))
        x[:], i[:] = 1, 9
        x, i, y, *kept = *(ingot.RawArray(a.ctypes.data, a.shape, a.dtype.name) for a in (x, i, y)), x, i, y
        contexts = [engine.context() for engine in engines]
        for k in (1, 0):
            contexts[k].enqueue({"x": x, "i": i}, {"y": y})
            assert "out of range" in heard[k].get(timeout=20) and heard[1 - k].empty()
    """
    assert run_python(code, PICK, "cuda") == ""


def test_a_logger_that_refers_to_its_engine_is_collected():
    class Host:
        def log(self, severity, message):
            pass

    host = Host()
    host.engine = build(NEGATE, logger=host.log)
    alive = weakref.ref(host)
    del host
    gc.collect()
    assert alive() is None


def test_each_tensorrt_builder_has_its_own_logger(trt, messages):
    class Recorder(trt.ILogger):
        def __init__(self):
            self.heard = []

        def log(self, severity, msg):
            self.heard.append(msg)

    first, second = Recorder(), Recorder()
    builder, _ = trt.Builder(first), trt.Runtime(second)
    network = builder.create_network(0)
    assert trt.OnnxParser(network, first).parse(NEGATE.SerializeToString())
    assert builder.build_serialized_network(network, builder.create_builder_config()) is not None
    assert "time of a" in "".join(first.heard)
    assert second.heard == messages == []


@needs_simulator
def test_the_cache_folder_also_serves_later_shapes(tmp_path):
    code = f"""
        ingot.build(model, device=device, effort=0, cache={str(tmp_path / "own")!r}).run({{"x": np.ones(3, "f")}})
    """
    run_simulated(code, NEGATE, INGOT_CACHE_DIR=tmp_path / "default")
    assert [path.name for path in tmp_path.iterdir()] == ["own"]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one processor")
def test_threads_hold_for_one_engine():
    code = """
        x, counts = {"x": np.ones(2**22, "f")}, [most_threads(lambda: None)]
        for threads in (1, None):
            engine = ingot.build(model, device="cpu", threads=threads)
            counts.append(most_threads(lambda: engine.run(x)))
        print(np.diff(counts).tolist())
    """
    assert run_python(code, NEGATE, OMP_NUM_THREADS=2) == "[0, 1]\n"
