"""The benchmark's detectors and transformer against PyTorch, in fp32."""

import dataclasses
import functools

import numpy as np
import onnx
import pytest
import torch
import torchvision

import ingot
from exports import count_waits
from isolated import PROGRAM
from operator_checks import assert_close, make_model
from outside import run
from workload import as_tuple
from workloads import WORKLOADS, Bert

SMALL_BERT = dataclasses.replace(WORKLOADS["bert"], network=functools.partial(Bert, 64, 2, 4))


def export(workload, folder):
    net, path = workload.build(), folder / "model.onnx"
    workload.export(net, path)
    return net, path


def in_the_order_of(found, boxes, scores, labels):
    """Detections whose scores are all but equal may come in either order."""
    order = (
        np.abs(found[0][:, None] - boxes).sum(2) + np.abs(found[1][:, None] - scores) + (found[2][:, None] != labels)
    )
    order = order.argmin(1)
    assert sorted(order) == list(range(len(boxes)))
    return boxes[order], scores, labels[order]


@torch.no_grad()
def check(workload, net, path, device, shapes, arrange=lambda found, *expected: expected):
    """`shapes` are (min, opt, max). Returns the engine."""
    profile = dict.fromkeys(workload.inputs(shapes[0]), shapes)
    engine = ingot.build(path, device=device, precision="fp32", shapes=profile, effort=0)
    for shape in dict.fromkeys(shapes):
        inputs = workload.inputs(shape)
        expected = [y.numpy() for y in as_tuple(net(*inputs.values()))]
        assert all(y.size > 0 for y in expected)
        outputs = engine.run({name: x.numpy() for name, x in inputs.items()})
        assert_close(outputs, arrange(list(outputs.values()), *expected), 1e-4)
    return engine


@pytest.mark.parametrize("workload", [SMALL_BERT, pytest.param(WORKLOADS["bert"], marks=pytest.mark.slow)])
def test_bert_at_any_batch_and_length_never_waits(workload, device, tmp_path):
    engine = check(workload, *export(workload, tmp_path), device, ((1, 2), (2, 37), (3, 128)))
    assert count_waits(engine) == 0


def test_faster_rcnn_waits_for_its_proposals_and_for_its_results(device, tmp_path):
    workload = WORKLOADS["faster_rcnn"]
    engine = check(workload, *export(workload, tmp_path), device, workload.shapes * 3, in_the_order_of)
    engine.save(tmp_path / "model.ingot")
    waits = [line for line in run(PROGRAM, "inspect", tmp_path / "model.ingot").splitlines() if "wait for" in line]
    assert ["the number of boxes kept" in line for line in waits] == [True, True]


@pytest.fixture(scope="module")
def ssd(tmp_path_factory):
    return export(WORKLOADS["ssd"], tmp_path_factory.mktemp("ssd"))


def test_ssd_never_waits(ssd, device):
    assert count_waits(check(WORKLOADS["ssd"], *ssd, device, [(b, 3, 320, 320) for b in (1, 1, 2)])) == 0


def test_ssd_with_decoding_and_nms_at_batch_1_to_8(ssd, device):
    anchors = np.random.default_rng(0).uniform(0.1, 0.9, (2, 3234, 2)).astype(np.float32)
    tail = make_model(
        """(float[b,3234,4] offsets, float[b,3234,91] chances)
        => (float[b,3234,4] boxes, float[b,91,3234] scores, int64[?,3] found)
        <float half = {0.5}, int64[1] most = {5}, float[1] overlap = {0.5}, float[1] least = {0.012}> {
          shift, stretch = Split <axis = 2> (offsets)
          moved = Mul (shift, sizes)  centers = Add (moved, places)
          factor = Exp (stretch)  whole = Mul (factor, sizes)  reach = Mul (whole, half)
          low = Sub (centers, reach)  high = Add (centers, reach)  boxes = Concat <axis = 2> (low, high)
          scores = Transpose <perm = [0,2,1]> (chances)
          found = NonMaxSuppression (boxes, scores, most, overlap, least)
        }""",
        opset=17,
        places=anchors[0],
        sizes=anchors[1],
    )
    head = onnx.load(ssd[1])
    head.ir_version = tail.ir_version
    model = onnx.compose.merge_models(head, tail, [("output_0", "offsets"), ("output_1", "chances")])
    shapes = {"input": tuple((b, 3, 320, 320) for b in (1, 4, 8))}
    engine = ingot.build(model, device=device, precision="fp32", shapes=shapes, effort=0)
    x = WORKLOADS["ssd"].inputs(shapes["input"][2])["input"]
    with torch.no_grad():
        offsets, chances = (y.numpy() for y in ssd[0](x))
    centers, reach = offsets[..., :2] * anchors[1] + anchors[0], np.exp(offsets[..., 2:]) * anchors[1] / 2
    expected = [np.concatenate([centers - reach, centers + reach], 2), chances.transpose(0, 2, 1)]

    for batch in range(1, 9):
        outputs = engine.run({"input": x[:batch].numpy()})
        found = outputs.pop("found")
        assert_close(outputs, [y[:batch] for y in expected], 1e-4)
        # Near ties fall either way, so the reference picks from the engine's own boxes and scores.
        boxes, scores = (torch.from_numpy(y[batch - 1]) for y in outputs.values())
        picked = []
        for label, row in enumerate(scores):
            best = row.argsort(descending=True, stable=True)[: min(100, (row > 0.012).sum())]
            kept = best[torchvision.ops.nms(boxes[best], row[best], 0.5)[:5]]
            picked += [[batch - 1, label, box] for box in kept.tolist()]
        assert found[found[:, 0] == batch - 1].tolist() == picked != []
    assert count_waits(engine) == 1
