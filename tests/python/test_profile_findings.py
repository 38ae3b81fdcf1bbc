"""What `ingot profile` concludes from measurements: constructed, recorded, and new ones where there is a GPU."""

import json
from pathlib import Path

import numpy as np
import pytest

import ingot
from constructed_profiles import BUSY, LEVELS_OFF, PLANTED, RISES, TINY, record, step
from isolated import needs_gpu
from small_models import parse


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def diagnose(measurements):
    Path("constructed.json").write_text(json.dumps(measurements))
    return ingot.read_profile("constructed.json")


def causes(report):
    return [finding["cause"] for finding in report.findings]


@pytest.mark.parametrize(
    ("cause", "gain", "words"),
    [
        ("device_full", 3e-6, "Throughput levels off at batch 16. The steps reach 67%"),
        ("pageable_copy", 2020e-6, "2.00 ms from pageable memory, and 400 us from pinned"),
        ("launch_latency", 90.5e-6, "Batch 8 has 5.7 times the throughput of batch 1"),
        ("hidden_wait", 240e-6, "stops 20 times for the host to read it. That takes 240 us, 81% of a call"),
        ("untuned_shape", 300e-6, "a profile of its own for x=32x64"),
        ("host_copy", 420e-6, "Keep the data on the GPU"),
        ("small_batch", 41.25e-6, "batches of 8"),
        ("slow_step", 890e-6, "'sort' (pointwise) takes 900 us"),
    ],
)
def test_a_constructed_cause_is_the_first_finding(cause, gain, words):
    report = diagnose(PLANTED[cause])
    first = report.findings[0]
    assert first["cause"] == cause
    assert first["gain_seconds"] == pytest.approx(gain, rel=0.05)
    assert words in f"{first['evidence']} {first['change']}"
    assert f"1. {first['title']}" in report.text
    gains = [finding["gain_seconds"] for finding in report.findings]
    assert gains == sorted(gains, reverse=True)
    assert gains[0] <= report.details["time"]["total"]
    # The measurements in a report give the same report again.
    assert diagnose(report.details).details == report.details


def test_only_causes_that_are_there_are_named():
    assert causes(diagnose(PLANTED["device_full"])) == ["device_full"]
    assert causes(diagnose(PLANTED["pageable_copy"])) == ["pageable_copy", "device_full"]
    assert causes(diagnose(PLANTED["launch_latency"])) == ["launch_latency"]
    as_fast = {"tuned_shapes": {"x": [1, 64]}, "seconds": 300e-6, "retuned_seconds": 290e-6, "spread": 0}
    assert causes(diagnose(record(BUSY, sweep=LEVELS_OFF, retuning=as_fast))) == ["device_full"]


def test_a_difference_within_the_spread_is_no_finding():
    def found(spread):
        retuning = {"tuned_shapes": {"x": [1, 64]}, "seconds": 300e-6, "retuned_seconds": 264e-6, "spread": spread}
        return causes(diagnose(record(BUSY, sweep={32: 1, 64: 1.5}, retuning=retuning, spread=spread)))

    assert set(found(0.01)) == {"small_batch", "untuned_shape"}
    assert found(0.3) == ["device_full"]
    assert "whole runs differ" in diagnose(record(BUSY, device_seconds=250e-6, spread=0.3)).details["overlap"]


def test_a_dip_after_the_full_batch_is_still_a_full_device():
    (finding,) = diagnose(record(BUSY, sweep={16: 0.4, 32: 1, 64: 1.6})).findings
    assert (finding["cause"], finding["gain_seconds"]) == ("device_full", pytest.approx(60e-6))
    assert "Batch 64 happens to run better" in finding["change"]


def test_a_fixed_batch_is_judged_by_the_limits():
    assert causes(diagnose(record(BUSY) | {"batch": 0})) == ["device_full"]
    assert causes(diagnose(record(TINY) | {"batch": 0})) == ["launch_latency"]
    assert "No single cause" in diagnose(record([step("conv", 300e-6, 80e9, 10e6)]) | {"batch": 0}).text


def test_a_full_device_in_tf32_is_told_what_fp16_could_gain():
    steps = [step("conv", 500e-6, 120e9, 100e6, precision="tf32")]
    (finding,) = diagnose(record(steps, sweep=LEVELS_OFF, precision="tf32")).findings
    assert (finding["cause"], finding["gain_seconds"]) == ("device_full", pytest.approx(250e-6))
    assert "--precision fp16" in finding["change"]


def test_steps_are_judged_against_the_limits():
    steps = [step("a", 30e-6, 12e9, 10e6), step("b", 20e-6, size=30e6), step("c", 2e-6), step("d", 0, runs=0)]
    details = diagnose(record(steps)).details
    assert [s["bound"] for s in details["steps"]] == ["arithmetic", "memory", "latency", "none"]
    assert [s["seconds"] for s in details["steps"]] == pytest.approx([30e-6, 20e-6, 2e-6, 0])
    assert [s["share_of_limit"] for s in details["steps"]] == pytest.approx([2 / 3, 0.5, 0, 0], abs=1e-3)


def test_the_parts_of_a_call_are_apart():
    parts = {"upload": 2e-3, "compute": 300e-6, "waits": 0, "download": 20e-6, "host": 8e-6, "total": 2328e-6}
    assert diagnose(PLANTED["pageable_copy"]).details["time"] == pytest.approx(parts)
    time = diagnose(PLANTED["hidden_wait"]).details["time"]
    assert (time["compute"], time["waits"]) == pytest.approx((50e-6, 240e-6))


@pytest.mark.parametrize(("whole", "words"), [(280e-6, None), (260e-6, "still runs"), (340e-6, "between steps")])
def test_steps_add_up_or_the_report_says_why_not(whole, words):
    report = diagnose(record(BUSY, device_seconds=whole))
    assert report.details["steps_seconds"] == pytest.approx(300e-6)
    assert report.details["overlap"] is None if words is None else words in report.text


@pytest.mark.parametrize(("sweep", "full"), [(LEVELS_OFF, 16), (RISES, None), ({1: 1, 8: 2, 9: 2.25}, None)])
def test_the_batch_that_fills_the_device(sweep, full):
    assert diagnose(record(BUSY, batch=1, sweep=sweep)).details["full_batch"] == full


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"device_seconds": 0}, "'device_seconds' to be above 0"),
        ({"call_seconds": -1}, "no measurement can be -1"),
        ({"limits": {}}, "operations_per_second"),
        ({"steps": "many"}, "array"),
        ({"memory": "disk"}, "found 'disk'"),
        ({"sweep": [{"batch": batch, "seconds": 1, "spread": 0} for batch in (2, 1)]}, "to rise"),
    ],
)
def test_impossible_measurements_are_refused(changes, words):
    with pytest.raises(ingot.Error, match=f"expected the JSON of `ingot profile`.*{words}"):
        diagnose(record(BUSY) | changes)


def weights(*shape):
    return np.random.default_rng(0).normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape).astype(np.float32)


def convolutions(count, channels, size, inputs="", outputs="", more=""):
    ports = f"(float[n, {channels}, {size}, {size}] v0 {inputs}) => (float[n, {channels}, 1, 1] y {outputs})"
    body = " ".join(f"c{k} = Conv<pads = [1, 1, 1, 1]>(v{k}, w) v{k + 1} = Relu(c{k})" for k in range(count))
    return parse(f"g {ports} {{ {body} y = GlobalAveragePool(v{count}) {more} }}", w=weights(channels, channels, 3, 3))


def batch_range(least, opt, most, *rest):
    return tuple((batch, *rest) for batch in (least, opt, most))


def plant_device_full():
    return convolutions(8, 256, 56), {"shapes": {"v0": batch_range(16, 32, 64, 256, 56, 56)}, "precision": "fp16"}


def plant_pageable_copy():
    return convolutions(1, 16, 224), {"shapes": {"v0": (32, 16, 224, 224)}, "precision": "fp16", "memory": "pageable"}


def plant_launch_latency():
    return convolutions(60, 16, 8), {"shapes": {"v0": batch_range(1, 1, 8, 16, 8, 8)}, "precision": "fp16"}


def counting_loop(turns):
    """The host must read the condition after every turn."""
    model = parse(
        """g (float[1] x) => (float[1] y) {
          go = Constant<value = bool {1}>()
          y = Loop("", go, x) <body = turn (int64 k, bool on, float[1] a) => (bool more, float[1] b) {
            b = Add(a, one) total = ReduceSum<keepdims = 0>(b) more = Less(total, end) }>
        }""",
        one=np.float32(1),
        end=np.float32(turns),
    )
    model.graph.node[1].name = "counting"
    return model


def plant_hidden_wait():
    return counting_loop(100), {"samples": [{"x": np.zeros(1, np.float32)}]}


def plant_untuned_shape():
    """Every shape that is tuned for has many rows or short ones, and the run has one long row."""
    body = " ".join(f"v{k + 1} = Softmax(v{k})" for k in range(8))
    model = parse(f"g (float[n, m] v0) => (float[n, m] v8) {{ {body} }}")
    engine = ingot.build(model, device="cuda", shapes={"v0": ((1, 16), (1024, 16), (1024, 2**18))})
    return engine, {"shapes": {"v0": (1, 2**18)}}


@pytest.mark.parametrize("cause", ["device_full", "pageable_copy", "launch_latency", "hidden_wait", "untuned_shape"])
def test_a_cause_recorded_on_an_h100_is_the_first_finding(cause):
    """Each file is the report on the plant of its name, without the findings."""
    report = ingot.read_profile(Path(__file__).parents[1] / "data" / "profiles" / f"{cause}.json")
    details = report.details
    assert causes(report)[0] == cause
    assert details["overlap"] or details["steps_seconds"] == pytest.approx(details["device_seconds"], rel=0.1)


@needs_gpu
@pytest.mark.parametrize(
    "plant", [plant_device_full, plant_pageable_copy, plant_launch_latency, plant_hidden_wait, plant_untuned_shape]
)
def test_a_cause_planted_on_a_gpu_is_the_first_finding(plant):
    model, options = plant()
    report = ingot.profile(model, **{"memory": "device"} | options)
    assert report.details["device"] == "cuda:0"
    assert causes(report)[:1] == [plant.__name__.removeprefix("plant_")], report
