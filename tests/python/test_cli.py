import io
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
from isolated import PROGRAM
from small_models import check_dense, dense, identities, rows, slow_to_build


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(dense(), "model.onnx")
    np.save("x.npy", rows(3))


def run(*arguments, status=0):
    done = subprocess.run([PROGRAM, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def results():
    return {name: np.load(f"out/{name}.npy") for name in ("y", "negated")}


def test_python_starts_the_program(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PROGRAM.parents[2]))
    printed = subprocess.check_output([sys.executable, "-m", "ingot", "--version"], text=True)
    assert printed == f"ingot {ingot.__version__}\n"


def test_build_run_inspect_and_bench(device):
    run("build", "model.onnx", "-o", "my engine", "--device", device, "--precision", "fp16", "--shape", "x=1x4:2x4:8x4")
    os.remove("model.onnx")

    done = run("run", "my engine", "--input", "x=x.npy", "--output-dir", "out")
    assert (done.stdout.splitlines()[0], done.stderr) == ("y: float32 3x3 -> out/y.npy", "")
    check_dense(results(), rows(3))

    assert json.loads(run("inspect", "my engine", "--json").stdout) == ingot.load("my engine").describe()
    assert "x: 1x4 to 8x4, tuned for 2x4" in run("inspect", "my engine").stdout

    timing = json.loads(run("bench", "my engine", "--shape", "x=5x4", "--duration", "0.05", "--json").stdout)
    assert (timing["shapes"], timing["precision"]) == ({"x": [5, 4]}, "fp16")
    assert 0 < timing["min_ms"] <= timing["median_ms"] <= timing["max_ms"]
    assert "x: 2x4\nmedian" in run("bench", "my engine", "--duration", "0.05").stdout


@pytest.mark.parametrize("spelling", ["3x4", "3X4", "3,4", "(3, 4)", "3x4:3,4:3X4", "3 4", " 3 \u00d7\u00a04", "3*4"])
def test_spellings_of_a_shape(spelling):
    facts = json.loads(run("inspect", "--shape", f"x={spelling}", "model.onnx", "--json").stdout)
    assert facts["profiles"] == [{"x": {"min": [3, 4], "opt": [3, 4], "max": [3, 4]}}]


@pytest.mark.parametrize("words", ["x = 3x4", "x=3 4", "x= 3\u00d74", "3x4", "3 x 4 : 3 4 : 3,4"])
def test_a_shape_with_spaces_or_without_a_name(words):
    for given in ([words], words.split()):
        facts = json.loads(run("inspect", "--shape", *given, "model.onnx", "--json").stdout)
        assert facts["profiles"] == [{"x": {"min": [3, 4], "opt": [3, 4], "max": [3, 4]}}]


def test_only_a_models_one_input_needs_no_name():
    run("build", "model.onnx", "-o", "engine", "--shape", "1x4:2x4:8x4")
    assert "x: 5x4" in run("bench", "engine", "--shape", "5x4", "--duration", "0.01").stdout
    assert "float32 5x4" in run("exec", "--loadEngine=engine", "--shapes=5x4", "--duration=0", "--warmUp=0").stdout
    onnx.save(identities(["a", "b"], ["c", "d"]), "two.onnx")
    assert "the model has 2 inputs" in run("inspect", "two.onnx", "--shape", "1x2", status=2).stderr


def test_choices_in_capitals():
    options = "--device CPU --precision INT8 --calibration MinMax --samples x.npy --layer-precision MatMul*=FP32"
    run("run", "model.onnx", "--input", "x.npy", "--output-dir", "out", "--output-format", "NPY", *options.split())
    check_dense(results(), rows(3))
    engine = ingot.build(dense(), device="CPU", precision="FP16", layer_precisions={"MatMul*": "Fp32"})
    assert (engine.device, engine.precision) == ("cpu", "fp16")


def test_naming_an_input_again_adds_a_profile():
    onnx.save(identities(["a", "b"], ["c", "d"]), "two.onnx")
    facts = json.loads(run("inspect", "two.onnx", "--json", "--shape=a=1x2", "--shape=b=5x2", "--shape=a=9x2").stdout)
    assert [(p["a"]["opt"][0], p["b"]["opt"][0]) for p in facts["profiles"]] == [(1, 5), (9, 5)]


def npy_version_3(path, x):
    with open(path, "wb") as file:
        np.lib.format.write_array(file, x, version=(3, 0))


WRITERS = {
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "big-endian.npy": lambda path, x: np.save(path, np.asfortranarray(x.astype(">f4"))),
    "a=b ü.npy": np.save,
    "version-3.npy": npy_version_3,
    "unnamed.npz": np.savez,
    "compressed.npz": lambda path, x: np.savez_compressed(path, x=x),
    "input_0.pb": lambda path, x: onnx.save_tensor(onnx.numpy_helper.from_array(x), path),
    "X.PB": lambda path, x: Path(path).write_bytes(onnx.numpy_helper.from_array(x).SerializeToString()),
    "float64.npy": lambda path, x: np.save(path, x.astype(float)),
    "float16.npz": lambda path, x: np.savez(path, x.astype(np.float16)),
    "with-text.npz": lambda path, x: np.savez(path, image=x, source="camera", facts={"gain": 2}),
    "with-labels.npz": lambda path, x: np.savez(path, labels=np.arange(5), source="camera", x=x),
}


@pytest.mark.parametrize("prefix", ["x=", ""])
@pytest.mark.parametrize("name", WRITERS)
def test_reads_each_kind_of_file(name, prefix):
    WRITERS[name](name, rows(5))
    run("run", "model.onnx", "--device=cpu", "--input", prefix + name, "--output-dir", "out")
    check_dense(results(), rows(5))


def test_integers_and_floats_convert_only_where_no_value_changes():
    np.save("x.npy", (rows(3) * 2).astype(int))
    run("run", "model.onnx", "--device=cpu", "--input", "x.npy", "--output-dir", "out")
    check_dense(results(), rows(3) * 2)
    onnx.save(identities(["x"], ["y"], onnx.TensorProto.INT32, (2,)), "copy.onnx")
    command = ["run", "copy.onnx", "--device=cpu", "--input", "x.npy", "--output-dir", "out"]
    for x, message in [([1, 2.5], "found the float64 2.5"), ([1, 2**31], "beyond the model's int32")]:
        np.save("x.npy", x)
        assert message in run(*command, status=1).stderr
    np.save("x.npy", [-3.0, 2.0**30])
    run(*command)
    assert np.load("out/y.npy").tolist() == [-3, 2**30]


def test_a_folder_of_samples_counts_capitals_and_passes_over_hidden_files():
    Path("samples/folder.npy").mkdir(parents=True)
    Path("samples/._a.npy").write_bytes(b"\0\5\26\7")
    np.save("samples/a.npy", rows(3))
    Path("samples/B.NPY").write_bytes(saved(np.save, np.full((1, 4), 77.0)))
    facts = json.loads(run("inspect", "model.onnx", "--precision=fp16", "--samples=samples", "--json").stdout)
    assert facts["ranges"]["x"] == {"input": 77}


@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", ">i8", ">f2", ">f8"])
@pytest.mark.parametrize("shape", [(), (5,), (2, 3, 4)])
def test_types_and_ranks_pass_through_npy_files(dtype, shape):
    x = np.random.default_rng(0).integers(0, 300, shape)
    native = x.astype(np.dtype(dtype).newbyteorder("="))
    onnx.save(identities(["x"], ["y"], onnx.helper.np_dtype_to_tensor_dtype(native.dtype), shape), "copy.onnx")
    np.save("x.npy", np.array(x).astype(dtype, order="F"))
    run("run", "copy.onnx", "--device=cpu", "--input", "x.npy", "--output-dir", "out")
    np.testing.assert_array_equal(np.load("out/y.npy"), native, strict=True)


def test_odd_names_stay_text_and_give_safe_distinct_files():
    inputs = ["serving/a:0", "k=v", "k", 'é "q"', "e"]
    outputs = ["../up", "a/b", "a:b", "A_B", "名" * 200]
    onnx.save(identities(inputs, outputs), "odd.onnx")
    arrays = {name: np.full((1, 2), k, np.float32) for k, name in enumerate(inputs)}
    np.save("one.npy", arrays.pop("k=v"))
    np.savez("rest.npz", **arrays)
    run("build", "odd.onnx", "-o", "engine", *(f"--shape={name}=1x2:1x2:3x2" for name in inputs))
    assert [port["name"] for port in json.loads(run("inspect", "engine", "--json").stdout)["inputs"]] == inputs

    printed = run("run", "engine", "--input", "k=v=one.npy", "--input", "rest.npz", "--output-dir", "out").stdout
    files = [Path(line.split(" -> ")[1]) for line in printed.splitlines()]
    assert [file.name for file in files[:4]] == ["_.._up.npy", "a_b.npy", "a_b_2.npy", "A_B_3.npy"]
    assert sorted(files) == sorted(Path("out").iterdir())
    assert [np.load(file)[0, 0] for file in files] == [0, 1, 2, 3, 4]


def saved(save, array):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npy", b"", "does not begin as a .npy file"),
        ("a.npy", saved(np.save, rows(3))[:40], "cut short"),
        ("a.npy", saved(np.save, rows(3))[:-1], "expected 12 elements of 4 bytes for the shape 3x4, found 47 bytes"),
        ("a.npy", saved(np.save, rows(3)).replace(b"(3, 4)", b"(3,-4)"), "damaged shape"),
        ("a.npy", saved(np.save, np.array(["text"])), "found the NumPy type '<U4'"),
        ("a.npy", saved(np.save, np.full((3, 4), 1e39)), "values beyond the model's float32"),
        ("a.npz", saved(lambda file, x: np.savez(file, a=x, b=x), rows(3)), "or one named 'x'; found 'a', 'b'"),
        ("a.npz", saved(lambda file, x: np.savez(file, a=x, x="text"), rows(3)), "array 'x': expected booleans"),
        ("a.npz", saved(np.savez, rows(3))[:-30], "damaged or cut short"),
        ("a.npz", saved(np.savez, rows(3)).replace(rows(3).tobytes(), rows(3)[::-1].tobytes()), "CRC"),
        ("a.pb", b"\xff\xff", "cannot read 'a.pb'"),
        ("a.csv", b"1,2,3,4\n", "expected a .npy, .npz, .pb, TIFF, PNG, JPEG or WAV file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_tensor_files(name, content, message):
    Path(name).write_bytes(content)
    assert message in run("run", "model.onnx", "--input", f"x={name}", "--output-dir", "out", status=1).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("", 2, "Subcommands"),
        ("polish model.onnx", 2, "polish"),
        ("build model.onnx", 2, "--output is required"),
        ("build model.onnx -o model.onnx", 2, "would replace the model"),
        ("build model.onnx -o e --precision half", 2, "found 'half'"),
        ("build model.onnx -o e --shape x", 2, "expected a shape such as"),
        ("build model.onnx -o e --shape x=1xfour", 2, "found '1xfour'"),
        ("build model.onnx -o e --shape x=1x4:8x4", 2, "found 2 shapes"),
        ("bench model.onnx --duration 0", 2, "positive"),
        ("run model.onnx --input x=x.npy --input x.npy --output-dir out", 2, "given twice"),
        ("build absent.onnx -o e", 1, "No such file"),
        ("build x.npy -o e", 1, "ONNX"),
        ("build model.onnx -o absent/e", 1, "there is no folder 'absent'"),
        ("build model.onnx -o e --samples absent", 1, "cannot find the samples"),
        ("run model.onnx --output-dir out", 1, "input 'x' is missing"),
        ("run model.onnx --input z=x.npy --output-dir out", 1, "no input 'z': expected 'x'"),
        ("run model.onnx --input x=absent.npy --output-dir out", 1, "No such file"),
        ("run model.onnx --input x=x.npy --output-dir x.npy", 1, "cannot make the folder"),
        ("run model.onnx --shape x=1x4 --input x=x.npy --output-dir out", 1, "expected the shape 1x4, found 3x4"),
    ],
)
def test_failures_and_wrong_usage(command, status, message):
    done = run(*command.split(), status=status)
    assert (done.stdout, sorted(os.listdir())) == ("", ["model.onnx", "x.npy"])
    assert message in done.stderr


def test_build_options_come_too_late_for_an_engine():
    run("build", "model.onnx", "-o", "engine", "--shape", "x=1x4")
    assert "built in tf32" in run("inspect", "engine", "--precision", "fp16", status=2).stderr
    assert "too late" in run("inspect", "engine", "--shape", "x=2x4", status=2).stderr


def test_samples_are_checked_and_a_failed_build_keeps_the_old_engine():
    run("build", "model.onnx", "-o", "engine", "--samples", ".")
    before = Path("engine").read_bytes()
    np.save("wide.npy", np.zeros((1, 5), np.float32))
    done = run("build", "model.onnx", "-o", "engine", "--precision", "fp16", "--samples", ".", status=1)
    assert "input 'x': expected 4 on axis 1" in done.stderr
    assert Path("engine").read_bytes() == before


def test_a_terminal_shows_progress_and_ctrl_c_keeps_the_old_engine(device):
    onnx.save(slow_to_build(), "slow.onnx")
    Path("engine").write_text("earlier")
    screen, terminal = pty.openpty()
    shapes = [f"--shape=v0={batch}x3x32x32" for batch in range(1, 30)]
    with subprocess.Popen(
        [PROGRAM, "build", "slow.onnx", "-o", "engine", "--device", device, *shapes], stderr=terminal
    ) as build:
        os.close(terminal)
        assert b"ingot: import" in os.read(screen, 4096)
        build.send_signal(signal.SIGINT)
        assert build.wait(30) == -signal.SIGINT
    assert b"interrupted" in os.read(screen, 4096)
    os.close(screen)
    assert (Path("engine").read_text(), len(os.listdir())) == ("earlier", 4)
