"""`ingot serve` as its clients see it. Ray takes long to start, so the quick tests share one server."""

import asyncio
import gzip
import http.client
import ipaddress
import json
import os
import signal
import socket
import sys
import time
import venv
from contextlib import ExitStack, contextmanager

import ml_dtypes
import numpy as np
import onnx
import psutil
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

import ingot
from isolated import PROGRAM
from outside import run
from servers import from_triton, ray_folder, run_clients, serving, to_triton
from small_models import WEIGHTS, parse

TYPES = {"bool": np.bool_, "uint8": np.uint8, "int64": np.int64, "float16": np.float16, "double": np.float64}
TYPES["bfloat16"] = ml_dtypes.bfloat16
QUEUE, INFER = 24, "/v2/models/mixed/infer"


def mixed():
    """A product, and a copy of an input of each type."""
    inputs = "".join(f", {kind}[n, 2] a_{kind}" for kind in TYPES)
    outputs = "".join(f", {kind}[n, 2] b_{kind}" for kind in TYPES)
    copies = " ".join(f"b_{kind} = Identity(a_{kind})" for kind in TYPES)
    return parse(f"g (float[n, 4] x {inputs}) => (float[n, 3] y {outputs}) {{ y = MatMul(x, w) {copies} }}", w=WEIGHTS)


def draw(count, seed=0):
    """Sums of these are exact, so the size of a batch changes no bit."""
    random = np.random.default_rng(seed)
    inputs = {"x": random.integers(-999, 999, (count, 4)).astype(np.float32) / 2}
    inputs |= {f"a_{kind}": random.integers(0, 3, (count, 2)).astype(dtype) for kind, dtype in TYPES.items()}
    return inputs | {"a_int64": random.integers(-(2**63), 2**63, (count, 2)), "a_double": random.random((count, 2))}


def assert_same(outputs, expected):
    assert list(outputs) == list(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(outputs[name], array, strict=True)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("a model") / "mixed.onnx"
    onnx.save(mixed(), path)
    return path


@pytest.fixture(scope="module")
def engine(model):
    return ingot.build(model, device="cpu")


@pytest.fixture(scope="module")
def server(model):
    shapes = ["--shape=x=1x4:2x4:8x4", *(f"--shape=a_{kind}=1x2:2x2:8x2" for kind in TYPES)]
    options = ["--device=cpu", "--cpus-per-replica=1", f"--max-queue={QUEUE}", "--max-request-mb=0.1", *shapes]
    with ray_folder(), serving(model, *options) as server:
        yield server
        children = psutil.Process(server.process.pid).children(recursive=True)
        server.process.terminate()
        assert server.process.wait(60) == 0
        assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 10)[1])


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.address) as client:
        yield client


@contextmanager
def connected(server):
    connection = http.client.HTTPConnection(server.address, timeout=60)
    try:
        yield connection
    finally:
        connection.close()


def post(server, body, headers=None, path=INFER):
    with connected(server) as connection:
        connection.request("POST", path, json.dumps(body) if isinstance(body, dict) else body, headers or {})
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def as_json(of="x", **changes):
    """A request of one row, with changes to one input."""
    names = {"bool": "BOOL", "float16": "FP16", "float32": "FP32", "float64": "FP64", "bfloat16": "BF16"}
    entries = [
        {"name": name, "datatype": names.get(a.dtype.name, a.dtype.name.upper()), "shape": a.shape, "data": a.tolist()}
        | (changes if name == of else {})
        for name, a in draw(1).items()
    ]
    return {"inputs": entries}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("mixed") and client.is_model_ready("mixed", "1")
    assert not client.is_model_ready("other") and not client.is_model_ready("mixed", "2")
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    metadata = client.get_model_metadata("mixed")
    assert metadata["inputs"][0] == {"name": "x", "datatype": "FP32", "shape": [-1, 4]}
    assert [port["datatype"] for port in metadata["outputs"]] == [
        "FP32",
        "BOOL",
        "UINT8",
        "INT64",
        "FP16",
        "FP64",
        "BF16",
    ]


@pytest.mark.parametrize("count", [1, 3, 8])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_binary_tensors_give_the_engine_s_results(client, engine, count, compression):
    inputs = draw(count)
    result = client.infer("mixed", to_triton(inputs), request_id="é", request_compression_algorithm=compression)
    assert result.get_response()["id"] == "é"
    assert all("data" not in output for output in result.get_response()["outputs"])
    assert_same(from_triton(result), engine.run(inputs))


@pytest.mark.parametrize("count", [1, 3, 8])
def test_json_gives_the_engine_s_results(client, engine, count):
    inputs = draw(count)
    expected = engine.run(inputs)
    narrow = {"a_bfloat16": inputs.pop("a_bfloat16")}  # which tritonclient sends only as bytes
    outputs = [triton.InferRequestedOutput(name, binary_data=name == "b_bfloat16") for name in expected]
    result = client.infer("mixed", to_triton(inputs, binary=False) + to_triton(narrow), outputs=outputs)
    assert "data" in result.get_output("y")
    assert_same(from_triton(result), expected)


def test_nested_json_and_a_choice_of_outputs(server, engine):
    status, reply = post(server, as_json() | {"outputs": [{"name": "b_bfloat16"}, {"name": "y"}]})
    assert status == 200
    expected = engine.run(draw(1))
    assert [(output["name"], output["data"]) for output in reply["outputs"]] == [
        (name, expected[name].ravel().tolist()) for name in ("b_bfloat16", "y")
    ]


BAD = [
    (b"", "not valid JSON"),
    (b"[" * 50000, "not valid JSON"),
    (b"[]", "expected a JSON object"),
    ({"inputs": 3}, "expected a list of objects as 'inputs'"),
    ({"inputs": as_json()["inputs"][1:]}, "lacks the inputs ['x']"),
    ({"inputs": as_json()["inputs"] * 2}, "'x' is named twice"),
    (as_json() | {"outputs": [{"name": "z"}]}, "found 'z'"),
    (as_json() | {"outputs": [{"name": "y", "parameters": {"classification": 2}}]}, "'classification'"),
    (as_json() | {"id": 3}, "a string as the id"),
    (as_json(name="\ud800"), "expected one of the inputs"),
    (as_json(datatype="FP64"), "input 'x': expected FP32, found 'FP64'"),
    (as_json(shape=[4]), "expected the shape [-1, 4], found [4]"),
    (as_json(shape=[-1, 4]), "a list of extents"),
    (as_json(shape=[10**30, 4]), "too large"),
    (as_json(shape=[9, 4], data=[0] * 36), "input 'x'"),
    (as_json(data=[1, 2, 3]), "expected 4 elements"),
    (as_json(data=[[1], [2, 3, 4]]), "equal lengths"),
    (as_json(data=[1, 2, "3", 4]), "found '3'"),
    (as_json(data=[1, 2, None, 4]), "found None"),
    (as_json(data=[1, 2, 3, 1e39]), "beyond the range of FP32"),
    (as_json("a_uint8", data=[1, 256]), "beyond the range of UINT8"),
    (as_json("a_int64", data=[1, 2.5]), "found 2.5"),
    (as_json(parameters={"binary_data_size": 16}), "0 bytes left"),
]


@pytest.mark.parametrize(("body", "words"), BAD, ids=[words for _, words in BAD])
def test_a_bad_request_is_told_why(server, body, words):
    status, reply = post(server, body)
    assert status == 400
    assert words in reply["error"]


def test_bad_framing_and_routes(server):
    body, length = triton.InferenceServerClient.generate_request_body(to_triton(draw(1)))
    framed = {"Inference-Header-Content-Length": length}
    for arguments, expected, words in [
        ((body[:-1], framed), 400, "bytes left"),
        ((body + b"?", framed), 400, "belong to no input"),
        ((body.replace(b'"shape":[1,4]', b'"shape":[2,4]'), framed), 400, "expected 32 bytes"),
        ((body,), 400, "need an Inference-Header-Content-Length"),
        ((body, {"Inference-Header-Content-Length": "x"}), 400, "found 'x'"),
        ((body, {"Content-Encoding": "gzip"}), 400, "not valid gzip"),
        ((body, {"Content-Encoding": "br"}), 415, "found 'br'"),
        ((body, framed, "/v2/models/other/infer"), 404, "this server has 'mixed'"),
        ((body, framed, "/v1/infer"), 404, "/v1/infer"),
    ]:
        status, reply = post(server, *arguments)
        assert (status, words in reply["error"]) == (expected, True), reply


def test_the_size_limit(server):
    fitting = json.dumps(as_json()).encode().ljust(100000)
    assert post(server, fitting)[0] == 200
    chunked, compressed = iter([fitting, b" "]), gzip.compress(fitting + b" ")
    for arguments in [(fitting * 30,), (chunked,), (compressed, {"Content-Encoding": "gzip"})]:
        status, reply = post(server, *arguments)
        assert status == 413
        assert "100000 bytes" in reply["error"]


def test_a_full_queue_answers_429_and_recovers(server, client):
    body = json.dumps(as_json()).encode()
    with ExitStack() as stack:
        held = [stack.enter_context(connected(server)) for _ in range(QUEUE)]
        for connection in held:
            connection.request("POST", INFER, body[:-1], {"Content-Length": len(body)})
        wait_until(lambda: server.total("ingot_pending_requests") == QUEUE)
        status, reply = post(server, body)
        assert (status, "the queue is full" in reply["error"]) == (429, True)
        assert client.is_server_ready()
        held.pop().close()  # a client that gives up frees its place too
        for connection in held:
            connection.send(body[-1:])
        assert {connection.getresponse().status for connection in held} == {200}
    wait_until(lambda: server.total("ingot_pending_requests") == 0)
    assert [s.value for s in server.metric("ingot_requests_total") if s.labels == {"status": "429"}] == [1]


def test_waiting_requests_share_runs_and_a_bad_one_fails_alone(server, engine):
    assert post(server, as_json())[0] == 200
    (replica,) = {int(s.labels["pid"]) for s in server.metric("ingot_runs_total")}
    runs, clients = server.total("ingot_runs_total"), 20

    async def client(number, infer):
        if number == clients:
            return await asyncio.to_thread(resume)
        inputs = draw(9 if number == 7 else 1 + number % 2, seed=number)
        if number == 7:
            with pytest.raises(InferenceServerException, match=r"\[400\] input 'x'"):
                await infer(inputs)
        else:
            assert_same(await infer(inputs), engine.run(inputs))

    def resume():
        wait_until(lambda: server.total("ingot_pending_requests") == clients)
        os.kill(replica, signal.SIGCONT)

    os.kill(replica, signal.SIGSTOP)
    try:
        run_clients(server, clients + 1, client)
    finally:
        os.kill(replica, signal.SIGCONT)
    assert server.total("ingot_runs_total") - runs <= 7  # two before the queue forms, the bad one, and four full ones


def test_everything_stays_on_loopback(server):
    top = psutil.Process(server.process.pid)
    processes = [top, *top.children(recursive=True)]
    logs = os.listdir(f"{os.environ['RAY_TMPDIR']}/ray/session_latest/logs")
    assert "raylet.out" in logs and "dashboard.log" not in logs  # the process that asks the metadata servers
    ends = [end.ip for p in processes for link in p.net_connections() for end in (link.laddr, link.raddr) if end]
    assert ends
    assert all(ipaddress.ip_address(end.removeprefix("::ffff:")).is_loopback for end in ends), set(ends)


def test_bad_settings_show_before_the_model_is_read(monkeypatch, tmp_path):
    monkeypatch.setenv("INGOT_PYTHON", sys.executable)
    command = (PROGRAM, "serve", "absent.onnx")
    assert "--port: expected a whole number from 0 to 65535, found 'x'" in run(*command, "--port=x", status=2)
    assert "--timeout: expected a number" in run(*command, "--timeout=nan", status=2)
    assert "without a slash" in run(*command, "--name=a/b", status=2)
    assert "CUDA_VISIBLE_DEVICES" in run(*command, "--device=cuda:1", status=2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Address already in use" in run(*command, f"--port={taken.getsockname()[1]}", status=1)
    assert "absent.onnx" in run(*command, "--port=0", status=1)
    monkeypatch.setenv("INGOT_PYTHON", "absent-python")
    assert "Set INGOT_PYTHON" in run(*command, status=1)
    venv.create(tmp_path / "empty")
    monkeypatch.setenv("INGOT_PYTHON", str(tmp_path / "empty/bin/python"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    assert "lacks Ingot" in run(*command, status=1)
