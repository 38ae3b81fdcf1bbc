"""Plugins, each built outside the tree against the package."""

import ctypes
import gc
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
from isolated import PROGRAM, needs_gpu
from outside import ROOT, on_kept_rows, parse, run

RANGE = {"x": ((1, 4), (4, 6), (40, 9))}
COLUMNS = ", int64[3] columns = {3, 0, 2}"


@pytest.fixture(scope="module", autouse=True)
def probes(outside):
    for name in ("example/libbin_shares.so", "libprobes.so", "libpick_7.so", "libpick_10.so"):
        ingot.load_plugin(outside / name)
    return ctypes.CDLL(str(outside / "libprobes.so"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def matrix(rows, columns, kept):
    """Small whole numbers, exact in every precision."""
    rng = np.random.default_rng(rows + kept)
    x = rng.integers(1, 9, (rows, columns)).astype(np.float32)
    x[rng.permutation(rows)[kept:], 0] = -1
    return x


def shares(x, width):
    return np.add.reduceat(x, np.arange(0, x.shape[1], width), axis=1) / x.sum(1, keepdims=True)


@pytest.mark.parametrize(("precision", "dtype"), [("fp32", "float"), ("fp16", "float"), ("fp32", "double")])
def test_the_example_runs_on_a_batch_that_the_data_decides(device, precision, dtype):
    model = on_kept_rows("twice = Add(kept, kept) y = com.example.BinShares<width = 4>(twice)", dtype=dtype)
    ingot.build(model, device=device, precision=precision, shapes=RANGE).save("engine")
    engine = ingot.load("engine")
    for rows, columns, kept in [(4, 6, 3), (4, 6, 0), (40, 9, 40), (1, 4, 1), (4, 6, 3)]:
        x = matrix(rows, columns, kept).astype(np.float64 if dtype == "double" else np.float32)
        np.testing.assert_allclose(engine.run({"x": x})["y"], shares(x[x[:, 0] > 0], 4), rtol=1e-6, strict=True)
    assert len(engine.describe()["plans"]) == 1


def test_the_example_script(outside):
    printed = run(sys.executable, ROOT / "examples/plugin/bright_rows.py", outside / "example/libbin_shares.so")
    assert "[[0.25 0.25 0.5 ]\n [0.75 0.25 0.  ]]" in printed


@pytest.mark.parametrize("name", ["Pick7", "Pick10", "Pick"])
def test_a_tensorrt_plugin_runs_on_a_batch_that_the_data_decides(device, outside, name):
    model = on_kept_rows(f'y = test.{name}<sign = "minus", scale = 0.5, step = 2, other = 1>(kept, columns)', COLUMNS)
    if name == "Pick":
        if not (outside / "libpick_cuda.so").exists():
            pytest.skip("no CUDA compiler")
        ctypes.CDLL(str(outside / "libpick_cuda.so"))  # as scripts for TensorRT load one
        if device == "cpu":
            with pytest.raises(ingot.Error, match=r"'Pick' version 1 \(libpick_cuda.so\) has only CUDA code"):
                ingot.build(model, device=device)
            return
    engine = ingot.build(model, device=device, shapes=RANGE)
    for rows, columns, kept in [(4, 6, 3), (4, 6, 0), (40, 9, 40), (1, 4, 1), (4, 6, 3)]:
        x = matrix(rows, columns, kept)
        np.testing.assert_array_equal(engine.run({"x": x})["y"], x[x[:, 0] > 0][::2, [3, 0, 2]] * -0.5, strict=True)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ("step = 1", "createPlugin gave null"),
        ("step = 1, scale = 0.0", "enqueue gave 42"),
        ("step = 5000000000, scale = 1.0", "the field 'step' holds int32, found 5000000000"),
        ('step = 1, scale = 1.0, plugin_version = "2"', "expected version 2 of its plugin"),
    ],
)
def test_a_tensorrt_plugins_failures_are_errors(device, attributes, message):
    with pytest.raises(ingot.Error, match=message):
        model = on_kept_rows(f"y = Pick7<{attributes}>(kept, columns)", COLUMNS)
        ingot.build(model, device=device, shapes=RANGE).run({"x": matrix(4, 6, 3)})


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("outputs", ["s, d", "d", "s", "d, negated, s"])
def test_several_outputs_and_an_absent_input(device, precision, outputs):
    ports = ", ".join(f"float[?, ?] {name}" for name in outputs.split(", "))
    model = parse(f"""g (float[n, m] x, float[p, q] z) => ({ports}) {{
        turned = Transpose(z)
        s, d = test.SumAndDifference(x, , turned)
        negated = Neg(s)
    }}""")
    engine = ingot.build(model, device=device, precision=precision, shapes=RANGE | {"z": ((4, 1), (6, 4), (9, 40))})
    x, z = matrix(3, 5, 3), matrix(5, 3, 1)
    expected = {"s": x + z.T, "d": x.T - z, "negated": -x - z.T}
    for name, value in engine.run({"x": x, "z": z}).items():
        np.testing.assert_array_equal(value, expected[name], strict=True)
    with pytest.raises(ingot.Error, match="a and c differ in shape"):
        engine.run({"x": x, "z": z[:, :2]})


def test_between_convolutions_with_samples_and_checked(device):
    model = parse("""g (float[n, 2, 3, 4] x) => (float[n, 2, 3, 4] y) <float[2, 2, 1, 1] w = {1, 2, -3, 4}> {
        a = Conv(x, w)
        b = test.RecordedCopy(a)
        y = Conv(b, w)
    }""")
    x = matrix(4, 12, 2).reshape(2, 2, 3, 4) * 4096
    options = {"device": device, "precision": "fp16", "shapes": {"x": x.shape}, "samples": [{"x": x}]}
    weights = np.array([[1, 2], [-3, 4]], np.float32)
    expected = np.einsum("oi,nihw->nohw", weights @ weights, x)
    np.testing.assert_array_equal(ingot.build(model, **options).run({"x": x})["y"], expected)
    assert ingot.check(model, **options).passed


def test_only_the_taken_branch_calls_its_plugin(device, probes):
    model = parse("""g (float[3] x) => (float[3] y) <float zero = {0}> {
        total = ReduceSum<keepdims = 0>(x)
        positive = Greater(total, zero)
        y = If(positive) <
            then_branch = a () => (float[3] copied) { copied = test.DirectCopy(x) },
            else_branch = b () => (float[3] negated) { negated = Neg(x) }>
    }""")
    engine, x = ingot.build(model, device=device), np.array([1, 2, 3], np.float32)
    for sign, calls in [(1, 1), (-1, 0)]:
        before = probes.copy_calls()
        np.testing.assert_array_equal(engine.run({"x": x * sign})["y"], x)
        assert probes.copy_calls() - before == calls


@pytest.mark.parametrize("name", ["RecordedCopy", "DirectCopy"])
def test_plugins_in_a_loop(device, probes, name):
    model = parse(f"""g (float[n, m] x) => (float[n, m] y, float[n, m, n] trail) <int64 first = {{0}}> {{
        shape = Shape(x)
        rows = Gather(shape, first)
        y, trail = Loop(rows, "", x) <body = step (int64 i, bool on, float[n, m] v)
                                                => (bool more, float[n, m] next, float[m, n] seen) {{
            more = Identity(on)
            same = test.{name}(x)
            sum, seen = test.SumAndDifference(v, , same)
            next = test.{name}(sum)
        }}>
    }}""")
    engine = ingot.build(model, device=device, shapes=RANGE)
    for rows, columns in [(4, 6), (1, 4), (7, 9)]:
        x, before = matrix(rows, columns, 1), probes.copy_calls()
        found = engine.run({"x": x})
        np.testing.assert_array_equal(found["y"], x * (rows + 1))
        np.testing.assert_array_equal(found["trail"], [x.T * k for k in range(rows)])
        assert probes.copy_calls() - before <= rows + 1
    assert len(engine.describe()["plans"]) == 1


@pytest.mark.parametrize("name", ["RecordedCopy", "DirectCopy"])
def test_a_plugin_is_called_in_each_run(device, probes, name):
    model = parse(f"g (float[n, m] x) => (float[n, m] y) {{ a = Neg(x) b = test.{name}(a) y = Add(b, b) }}")
    context, before = ingot.build(model, device=device, shapes=RANGE).context(), probes.copy_calls()
    for kept in range(5):
        x = matrix(4, 6, kept)
        np.testing.assert_array_equal(context.run({"x": x})["y"], -2 * x)
    assert probes.copy_calls() - before == 5


@needs_gpu
def test_the_callers_graph_takes_a_recordable_plugin():
    import torch

    model = parse("g (float[4, 6] x) => (float[4, 6] y) { a = Neg(x) y = test.RecordedCopy(a) }")
    context, x = ingot.build(model, device="cuda").context(), torch.ones(4, 6, device="cuda")
    y = torch.empty_like(x)
    context.enqueue({"x": x}, {"y": y})
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        context.enqueue({"x": x}, {"y": y}, torch.cuda.current_stream().cuda_stream)
    x += 1
    graph.replay()
    assert torch.equal(y, -x)


@needs_gpu
def test_the_callers_graph_refuses_a_plugin_that_is_not_recordable():
    import torch

    model = parse("g (float[4, 6] x) => (float[4, 6] y) { a = Neg(x) y = test.DirectCopy(a) }")
    context, x = ingot.build(model, device="cuda").context(), torch.ones(4, 6, device="cuda")
    y = torch.empty_like(x)

    def enqueue():
        context.enqueue({"x": x}, {"y": y}, torch.cuda.current_stream().cuda_stream)

    enqueue()
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(ingot.Error, match="not marked as recordable"):
        enqueue()
    y.zero_()
    enqueue()
    assert torch.equal(y, -x)


def test_each_context_has_one_instance_and_ends_it(device, probes):
    gc.collect()
    before = probes.living_probes()
    engine = ingot.build(on_kept_rows("y = test.DirectCopy(kept)"), device=device, shapes=RANGE)
    contexts = [engine.context() for _ in range(2)]

    def use(context):
        for kept in range(41):
            x = matrix(40, 4, kept)
            np.testing.assert_array_equal(context.run({"x": x})["y"], x[x[:, 0] > 0])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(use, contexts))
    assert probes.living_probes() - before == 2
    contexts.clear()
    assert probes.living_probes() == before


def test_attributes_of_every_kind(device):
    model = parse("""g () => (double[?] y) {
        y = test.Attributes<count = 5000000000, scale = 0.25, pads = [1, -2], words = ["a", "bc"]>()
    }""")
    table = onnx.numpy_helper.from_array(np.array([[3], [-4]], np.int16))
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("table", table))
    ingot.build(model, device=device).save("engine")
    assert ingot.load("engine").run({})["y"].tolist() == [5e9, 0.25, 7, 1, -2, 3, -4, *b"abc"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        *((place, f"broken in {place}") for place in ("create", "infer", "prepare", "run")),
        ("no output", "output 0: expected an element type"),
        ("negative", "negative"),
        ("zero", "divided by 0"),
        ("workspace", "asks for a workspace of"),
    ],
)
def test_a_failure_names_the_node(device, fault, message):
    model = parse(f'g (float[2] x) => (float[?] y) {{ y = test.Faulty<fault = "{fault}">(x) }}')
    model.graph.node[0].name = "culprit"
    with pytest.raises(ingot.Error, match=f"'culprit'.*{message}"):
        ingot.build(model, device=device).run({"x": np.array([-1, 2], np.float32)})


def test_a_context_outlives_a_failed_run(device):
    model = parse('g (float[2] x) => (float[2] y) { y = test.Faulty<fault = "run">(x) }')
    context, x = ingot.build(model, device=device).context(), np.array([1, 2], np.float32)
    with pytest.raises(ingot.Error, match="broken in run"):
        context.run({"x": -x})
    np.testing.assert_array_equal(context.run({"x": x})["y"], x)


def test_a_value_beyond_the_float16_that_a_plugin_takes_is_an_error(device):
    engine = ingot.build(parse("g (float[2] x) => (uint16[2] y) { [bits] y = test.HalfBits(x) }"), device=device)
    with pytest.raises(ingot.Error, match="'bits': its plugin takes an input only as float16"):
        engine.run({"x": np.float32([1, 1e5])})
    assert engine.run({"x": np.float32([1, np.inf])})["y"].tolist() == [0x3C00, 0x7C00]


def test_an_engine_names_its_plugin_and_only_the_caller_loads_it(outside):
    first, second = (("--plugin", outside / f"libplain_{version}.so") for version in (1, 2))
    onnx.save(parse("g () => (int32 y) { y = test.Version() }"), "model.onnx")
    assert "load that with --plugin" in run(PROGRAM, "build", "model.onnx", "-o", "engine", status=1)
    run(PROGRAM, "build", "model.onnx", "-o", "engine", "--device", "cpu", *second)

    needs = "the engine needs the plugin operator 'test::Version' version 2 (libplain_2.so), "
    assert needs + "which is not loaded" in run(PROGRAM, "run", "engine", "--output-dir", "out", status=1)
    assert needs + "found version 1" in run(PROGRAM, "run", "engine", "--output-dir", "out", *first, status=1)
    run(PROGRAM, "run", "engine", "--output-dir", "out", *first, *second, *second)
    assert np.load("out/y.npy") == 2
    run(PROGRAM, "exec", "--loadEngine=engine", f"--plugins={second[1]}", "--duration=0", "--exportOutput=y.json")
    assert json.loads(Path("y.json").read_text())[0]["values"] == [2]
    listed = json.loads(run(PROGRAM, "inspect", "engine", "--json", *second))["plugins"]
    assert listed == [{"op": "test::Version", "version": "2", "library": "libplain_2.so"}]


def test_a_rebuild_keeps_the_version(outside):
    onnx.save(parse("g (float[] x) => (int32 y) { y = test.Version() }"), "model.onnx")  # each rank gets a plan
    np.save("x.npy", np.zeros(1, np.float32))
    first, second = (("--plugin", outside / f"libplain_{version}.so") for version in (1, 2))
    run(PROGRAM, "build", "model.onnx", "-o", "engine", *second)
    printed = run(PROGRAM, "run", "engine", "--input", "x=x.npy", "--output-dir", "out", *first, *second, status=1)
    assert "version 1 (libplain_1.so), but the engine was built with another" in printed


def test_what_is_no_plugin_is_refused(outside, tmp_path):
    (tmp_path / "text.so").write_text("no library")
    (tmp_path / "copy.so").write_bytes((outside / "libprobes.so").read_bytes())
    for path, message in [
        ("missing.so", "No such file"),
        ("text.so", "cannot load the plugin 'text.so'"),
        ("libm.so.6", "does not export ingot_plugin_operators"),
        ("copy.so", r"\(libprobes.so\) is loaded already"),
        (outside / "libplain_future.so", "expected version 1 of the plugin interface, found 99"),
    ]:
        with pytest.raises(ingot.Error, match=message):
            ingot.load_plugin(path)
