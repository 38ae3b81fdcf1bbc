import gc
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import ingot
from operator_checks import make_model
from small_models import RANGE, WEIGHTS, check_dense, dense, identities, parse, rows


@pytest.fixture(scope="module")
def engine(device):
    return ingot.build(dense(), device=device, shapes=RANGE)


@pytest.mark.parametrize("form", ["str", "path", "bytes", "proto"])
def test_takes_a_model_in_each_form(form, tmp_path):
    path = tmp_path / "модель 1.onnx"
    onnx.save(dense(2), path)
    model = {"str": str(path), "path": path, "bytes": path.read_bytes(), "proto": dense(2)}[form]
    check_dense(ingot.build(model, device="cpu").run({"x": rows(2)}), rows(2))


def test_the_default_device_is_the_gpu_or_the_cpu_with_a_notice(messages):
    expected = ("cuda:0", []) if ingot.gpu_count() else ("cpu", ["no GPU found; using the CPU"])
    assert (ingot.build(dense(1)).device, messages) == expected


def test_describes_itself(engine):
    assert engine.precision == "tf32"
    assert engine.inputs == (ingot.TensorInfo("x", "float32", ("n", 4)),)
    assert engine.profiles == [RANGE]
    (plan,) = engine.describe()["plans"]
    assert plan["inputs"]["x"]["max"] == [8, 4]
    assert plan["operations"] == 2 * 2 * WEIGHTS.size


@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16", "bf16"])
def test_one_plan_serves_its_range_in_the_declared_types(device, precision):
    engine = ingot.build(dense(), device=device, precision=precision, shapes=RANGE)
    for count in (8, 1, 5, 2, 8):
        check_dense(engine.run({"x": rows(count)}), rows(count))
    assert len(engine.describe()["plans"]) == 1


def test_several_profiles_leave_the_gap_between_them_out(device):
    engine = ingot.build(dense(), device=device, shapes=[{"x": (1, 4)}, {"x": ((4, 4), (6, 4), (8, 4))}])
    for count in (1, 4, 8):
        check_dense(engine.run({"x": rows(count)}), rows(count))
    with pytest.raises(ingot.Error, match=r"(?s)profile 0.*1x4, found 2x4.*profile 1.*from 4x4 to 8x4"):
        engine.run({"x": rows(2)})


def test_a_range_holds_while_another_input_is_open(device):
    model = parse("g (float[a] x, float[b] y) => (float[c] z) { z = Concat<axis = 0>(x, y) }")
    engine = ingot.build(model, device=device, shapes={"x": ((1,), (2,), (3,))})
    x, y = np.arange(4, dtype=np.float32), np.ones(50, np.float32)
    np.testing.assert_array_equal(engine.run({"x": x[:3], "y": y})["z"], np.concatenate([x[:3], y]))
    with pytest.raises(ingot.Error, match="input 'x': expected a shape from 1 to 3, found 4"):
        engine.run({"x": x, "y": y})


def test_specializes_on_an_input_that_decides_a_shape(device):
    engine = ingot.build(parse("g (float[12] x, int64[2] to) => (float[a, b] y) { y = Reshape(x, to) }"), device=device)
    x = np.arange(12, dtype=np.float32)
    for shape in ((3, 4), (6, 2), (3, 4)):
        np.testing.assert_array_equal(engine.run({"x": x, "to": np.array(shape)})["y"], x.reshape(shape), strict=True)
    assert len(engine.describe()["plans"]) == 2
    with pytest.raises(ingot.Error, match="cannot run the model on 'x' of 12"):
        engine.run({"x": x, "to": np.array([5, 5])})


def test_a_fixed_batch_can_be_given_a_range(device):
    engine = ingot.build(dense(1), device=device, shapes=RANGE)
    assert [port.shape for port in (*engine.inputs, *engine.outputs)] == [(None, 4), (None, 3), (None, 4)]
    check_dense(engine.run({"x": rows(7)}), rows(7))


ARRANGEMENTS = {
    "fortran": np.asfortranarray,
    "big-endian": lambda x: x.astype(">f4"),
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "misaligned": lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
}


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_takes_arrays_however_they_lie(engine, arrangement):
    check_dense(engine.run({"x": ARRANGEMENTS[arrangement](rows(5))}), rows(5))


@pytest.mark.parametrize("name", ["BOOL", "UINT8", "INT16", "UINT32", "INT64", "FLOAT16", "BFLOAT16", "DOUBLE"])
@pytest.mark.parametrize("shape", [(), (3, 2)])
def test_keeps_every_type(device, name, shape):
    element_type = getattr(onnx.TensorProto, name)
    x = np.random.default_rng(0).integers(1, 100, shape).astype(onnx.helper.tensor_dtype_to_np_dtype(element_type))
    y = ingot.build(identities(["x"], ["y"], element_type, shape), device=device).run({"x": x})["y"]
    assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, shape, x.tobytes())


def test_results_outlast_later_runs_and_the_engine(device):
    engine = ingot.build(dense(), device=device, shapes=RANGE)
    first = engine.run({"x": rows(3)})
    engine.run({"x": -rows(3)})
    del engine
    gc.collect()
    check_dense(first, rows(3))


def test_an_engine_outlasts_the_overwriting_of_its_model(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(dense(), path, save_as_external_data=True, location="weights", size_threshold=0)
    engine = ingot.build(path, device="cpu")
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    check_dense(engine.run({"x": rows(3)}), rows(3))


def test_threads_get_their_own_answers(engine):
    def work(count):
        runner = engine.context() if count % 2 else engine
        for _ in range(50):
            check_dense(runner.run({"x": rows(count)}), rows(count))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(1, 9)))


def test_ctrl_c_stops_a_build(device):
    model = parse("g (float[n, 4] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }")
    shapes = [{}, RANGE, {}]  # each gives a notice from within the build, that its plans must wait
    notices = []

    def interrupt(severity, message):
        if severity == "notice":
            notices.append(message)
            signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    ingot.set_logger(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            ingot.build(model, device=device, shapes=shapes)
    finally:
        ingot.set_logger(None)
        signal.signal(signal.SIGINT, handler)
    assert len(notices) == 1
    check_dense(ingot.build(dense(1), device=device).run({"x": rows(1)}), rows(1))


def test_samples_may_lie_outside_the_profile():
    engine = ingot.build(dense(), device="cpu", precision="fp16", shapes=RANGE, samples=[{"x": rows(100)}])
    assert engine.describe()["ranges"]["x"] == {"input": abs(rows(100)).max()}


@pytest.mark.parametrize(
    ("given", "is_taken"),
    [(np.int16, True), (np.uint8, True), (np.uint32, False), (np.int64, False), (np.bool_, False), (np.float16, False)],
)
def test_only_narrower_integers_are_widened(given, is_taken, device):
    engine = ingot.build(make_model("(int32[2] x) => (int32[2] y) { y = Mul (x, x) }"), device=device)
    x = np.array([200, 1]).astype(given)
    if is_taken:
        assert engine.run({"x": x})["y"].tolist() == [40000, 1]
    else:
        with pytest.raises(ingot.Error, match="input 'x': expected int32"):
            engine.run({"x": x})
