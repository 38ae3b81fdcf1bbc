"""`ingot profile` on real runs, and the files that it writes. No test here depends on how fast the machine is."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
from constructed_profiles import BUSY, LEVELS_OFF, PLANTED, record, step
from isolated import PROGRAM, SIMULATOR
from small_models import RANGE, dense, parse, rows
from test_cli import run
from test_profile_findings import counting_loop, diagnose, weights

BRIEFLY = {"duration": 0.05}
MARKUP = "<script>document.title = 'run'</script><!-- <img src=x> {{report}}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def two_layers():
    model = parse(
        "g (float[n, 64] x) => (float[n, 16] y) { a = MatMul(x, v) b = Relu(a) y = MatMul(b, w) }",
        v=weights(64, 32),
        w=weights(32, 16),
    )
    for node, name in zip(model.graph.node, ["first", "relu", "second"], strict=True):
        node.name = name
    return model


def products(details):
    return [step for step in details["steps"] if step["operations"]]


def test_a_profile_has_every_part(device):
    shapes = {"x": ((1, 64), (3, 64), (12, 64))}
    samples = [{"x": weights(5, 64)}]
    options = {"precision": "fp16", "layer_precisions": {"sec*": "fp32"}, "shapes": shapes, "samples": samples}
    details = ingot.profile(two_layers(), device=device, **options, **BRIEFLY).details

    assert (details["shapes"], details["batch"]) == ({"x": [3, 64]}, 3)
    assert not any("left out" in note for note in details["notes"])
    first, second = products(details)
    assert ({"first", "relu"} <= set(first["nodes"]), first["precision"]) == (True, "fp16")
    assert (second["nodes"], second["precision"]) == (["second"], "fp32")
    assert (first["operations"], second["operations"]) == (2 * 3 * 64 * 32, 2 * 3 * 32 * 16)
    assert all(step["seconds"] > 0 and step["bytes"] > 0 for step in (first, second))
    assert [point["batch"] for point in details["sweep"]] == [1, 2, 3, 4, 8, 12]
    assert min(*details["limits"]["operations_per_second"].values(), details["limits"]["bytes_per_second"]) > 1e8
    assert (details["time"]["upload"] > 0) == (details["time"]["download"] > 0) == (device == "cuda")
    assert details["overlap"] or details["steps_seconds"] == pytest.approx(details["device_seconds"], rel=0.11)
    assert details["retuning"]["retuned_seconds"] == 0
    assert details["layer_errors"][-1]["node"] == "second"
    assert 1e-5 < details["layer_errors"][-1]["error"] < 5e-3


def test_a_far_shape_is_timed_against_its_own_build(device):
    model = parse("g (float[n, 4] x, float[n, 4] z, float[m] other) => (float[n, 4] y) { y = Add(x, z) }")
    engine = ingot.build(model, device=device, shapes=RANGE | {"z": RANGE["x"], "other": ((1,), (2,), (9,))})
    details = ingot.profile(engine, shapes={"x": (8, 4)}, batches=[2], **BRIEFLY).details
    assert details["shapes"] == {"x": [8, 4], "z": [8, 4], "other": [2]}
    assert details["retuning"]["tuned_shapes"] == {"x": [2, 4], "z": [2, 4], "other": [2]}
    assert details["retuning"]["retuned_seconds"] > 0
    assert [point["batch"] for point in details["sweep"]] == [2, 8]


def test_a_loop_counts_its_turns_and_waits(device):
    report = ingot.profile(counting_loop(7), device=device, samples=[{"x": np.zeros(1, np.float32)}], **BRIEFLY)
    assert max(step["runs"] for step in report.details["steps"] if step["bound"] == "wait") == 7
    assert report.details["time"]["waits"] > 0
    assert "the error by layer was left out" in report.text
    assert "the batch is fixed" in report.text


def test_open_shapes_and_an_overflow_are_only_notes(device):
    model = parse(
        "g (float[n, 8] x) => (float[n, 8] y) { a = MatMul(x, w) b = Abs(a) y = MatMul(b, w) }",
        w=np.eye(8, dtype=np.float32) * 6e4,
    )
    report = ingot.profile(model, device=device, precision="fp16", **BRIEFLY)
    assert [point["batch"] for point in report.details["sweep"]] == [1, 2, 4, 8]
    for words in ("taken to be 1x8", "the inputs overflow at"):
        assert words in report.text
    assert "pays for a build" not in report.text


def test_a_plan_that_is_built_for_a_run_is_noted(device):
    model = parse(
        """g (float[n, 8] x, bool flag) => (float[n, 8] y) {
          y = If(flag) <then_branch = a () => (float[n, 8] p) { p = Neg(x) },
                        else_branch = b () => (float[n, 8] q) { q = Abs(x) }>
        }"""
    )
    assert "pays for a build" in ingot.profile(model, device=device, **BRIEFLY).text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shapes": {"z": (1, 4)}}, "'z'"),
        ({"shapes": {"x": (9, 4)}}, "9x4"),
        ({"shapes": {"x": (1, 4, 1)}}, "1x4x1"),
        ({"batches": [16]}, "16x4"),
        ({"batches": [0]}, "batches from 1"),
        ({"batches": 4}, "list of whole numbers"),
        ({"memory": "disk"}, "pageable, pinned or device"),
        ({"duration": float("nan")}, "positive number of seconds"),
        ({"samples": [{"x": rows(2)[0]}]}, "sample 0"),
        ({"precision": "fp16"}, "too late"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(ingot.Error, match=words):
        ingot.profile(ingot.build(dense(), device="cpu", shapes=RANGE), **options)


def test_the_command(device):
    ingot.build(dense(), device=device, shapes=RANGE).save("model.ingot")
    np.save("x.npy", rows(3))
    options = ["--shape", "x=8x4", "--batches", "1,4", "--samples", "x.npy", "--no-retune", "--duration", "0.05"]
    printed = run("profile", "model.ingot", *options, "--json", "--html", "page.html", "--trace", "trace.json").stdout
    details = json.loads(printed)
    assert [point["batch"] for point in details["sweep"]] == [1, 4, 8]
    assert (details["retuning"]["retuned_seconds"], bool(details["layer_errors"])) == (0, True)
    assert json.loads(Path("trace.json").read_text())["traceEvents"]

    Path("saved.json").write_text(printed)
    assert "items/s" in run("profile", "saved.json", "--html", "again.html").stdout
    assert Path("again.html").read_text() == Path("page.html").read_text()

    assert "would replace" in run("profile", "model.ingot", "--html", "model.ingot", status=2).stderr
    assert "no folder" in run("profile", "model.ingot", "--trace", "absent/trace.json", status=1).stderr
    assert "--duration" in run("profile", "model.ingot", "--duration", "0", status=2).stderr
    assert "expected the JSON of" in run("profile", "trace.json", status=1).stderr


def test_steps_are_totalled_by_kind():
    kernels = {
        "reduce add add: loops, in 9 parts": 30e-6,
        "reduce add: loops, 8 lanes": 20e-6,
        "copy + conv 3x3 3->64 + pool max 3x3/2: wgmma stem": 40e-6,
        "attention [2, 8, 4] over [2, 8, 4]: unfused, cuBLASLt and loops": 6e-6,
        "sort [2, 8]: copy of a name": 4e-6,
    }
    report = diagnose(record([step("node", seconds) | {"kernel": kernel} for kernel, seconds in kernels.items()]))
    kinds = [(kind["kind"], kind["steps"], round(kind["seconds"] * 1e6)) for kind in report.details["kinds"]]
    assert kinds == [("norms and reductions", 2, 50), ("convolutions", 1, 40), ("attention", 1, 6), ("other", 1, 4)]
    assert re.search(r"^norms and reductions +2 +50.0 us +50%", str(report), re.MULTILINE)


def test_the_trace_lays_the_steps_inside_the_run():
    diagnose(PLANTED["pageable_copy"] | {"device_seconds": 250e-6}).save_trace("trace.json")
    slices = [event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    call, steps = ([event for event in slices if event["tid"] == track] for track in (1, 2))
    assert [event["name"] for event in call] == ["upload", "run", "download", "host"]
    assert [event["name"] for event in steps] == [f"conv{k}" for k in range(10)]
    assert (steps[0]["ts"], steps[-1]["ts"] + steps[-1]["dur"]) == pytest.approx((2000, 2250))
    for before, after in [*pairwise(call), *pairwise(steps)]:
        assert before["ts"] + before["dur"] == pytest.approx(after["ts"])


class Page(HTMLParser):
    """The tags of a page, and the text of its table's cells."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.rows, self.in_cell = [], [], False
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.in_cell |= tag == "td"
        if tag == "tr":
            self.rows.append([])
        if tag == "td":
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self.in_cell &= tag != "td"

    def handle_data(self, data):
        if self.in_cell:
            self.rows[-1][-1] += data


def report_with_markup():
    errors = [{"node": MARKUP, "tensor": "t", "error": error} for error in (0, 1e-3, None)]
    steps = [*BUSY, step(MARKUP, 900e-6, 1e9, 30e6), step("\x1b[2J\nforged", 100e-6)]
    return diagnose(record(steps, sweep=LEVELS_OFF, layer_errors=errors, shapes={MARKUP: [32]}, notes=[MARKUP]))


def test_names_stay_text():
    report = report_with_markup()
    assert "\\x1b[2J\\x0aforged" in report.text
    report.save_html("page.html")
    text = Path("page.html").read_text()
    assert Page(text).tags.count("script") == 2
    assert json.loads(re.search(r'id="report">(.*?)</script>', text, re.DOTALL)[1]) == report.details
    assert set(re.findall(r"https?://[\w./]*", text)) == {"http://www.w3.org/2000/svg"}  # a name, and not a link


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium")
def test_the_page_in_a_browser(tmp_path):
    report_with_markup().save_html("page.html")
    page = tmp_path / "page.html"
    click = "<script>document.querySelectorAll('th button')[0].click()</script>"

    def shown(text):
        page.write_text(text)
        options = ["--headless", "--no-sandbox", "--disable-background-networking", "--disable-component-update"]
        options += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'browser'}", "--dump-dom"]
        return subprocess.run(["chromium", *options, page.as_uri()], capture_output=True, text=True, check=True).stdout

    text = page.read_text()
    dom = shown(text)
    drawn = Page(dom)
    assert "<title>Ingot profile</title>" in dom
    assert (drawn.tags.count("svg"), drawn.tags.count("script"), drawn.tags.count("img")) == (3, 2, 0)
    assert '="NaN' not in dom
    assert drawn.rows[1][:2] == ["10", MARKUP]  # the slowest comes first
    assert [row[0] for row in Page(shown(text + click)).rows[1:]] == [str(k) for k in range(12)]


@pytest.mark.skipif(not (SIMULATOR / "libcuda.so.1").exists(), reason="no simulator")
def test_cuda_on_the_simulator_with_nvtx():
    """The simulator's times mean nothing, so this looks at what was measured and not at the numbers."""
    header = next(file for file in importlib.metadata.files("nvidia-nvtx") if file.name == "nvToolsExt.h")
    source = Path(__file__).with_name("nvtx_listener.c")
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{header.locate().parents[1]}", source, "-olistener.so"], check=True)
    onnx.save(two_layers(), "model.onnx")
    options = ["--device", "cuda", "--precision", "fp16", "--effort", "0", "--shape", "x=2x64", "--duration", "0.01"]
    done = subprocess.run(
        [PROGRAM, "profile", "model.onnx", *options, "--json"],
        env=os.environ
        | {"INGOT_LIBRARY_PATH": str(SIMULATOR), "NVTX_INJECTION64_PATH": os.path.abspath("listener.so")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-1000:]
    details = json.loads(done.stdout)
    assert (details["device"], list(details["limits"]["operations_per_second"])) == ("cuda:0", ["fp16"])
    assert [step["precision"] for step in products(details)] == ["fp16", "fp16"]
    assert (details["copies"]["upload_bytes"], details["copies"]["download_bytes"]) == (2 * 64 * 4, 2 * 16 * 4)
    assert [step["bytes"] for step in details["steps"] if step["kernel"] == "fault report"] == [0]
    assert min(details["copies"].values()) > 0

    lines = done.stderr.splitlines()
    pushed = [line.removeprefix("push ") for line in lines if line.startswith("push ")]
    assert len(pushed) == lines.count("pop")
    assert {", ".join(step["nodes"]) for step in products(details)} <= set(pushed)
    assert f"Ingot: {len(details['steps'])} steps" in pushed
