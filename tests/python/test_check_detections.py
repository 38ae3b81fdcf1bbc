"""`ingot check` on outputs whose rows the data puts in order."""

import numpy as np
import pytest

import ingot
from operator_checks import make_model, normal

ROWS = 40


def detector(box_nodes="boxes = Identity (picked)", keep=ROWS):
    return make_model(
        f"""(float[{ROWS},16] x, float[{ROWS},4] anchors) => (float[?,4] boxes, float[?] scores, int64[?] labels)
        <int64[1] k = {{{keep}}}, int64[1] flat = {{-1}}, float large = {{3000}}> {{
          logits = MatMul (x, w)  all = Reshape (logits, flat)  scores, labels = TopK (all, k)
          picked = Gather (anchors, labels)  {box_nodes}
        }}""",
        w=np.full((16, 1), 1 / 16, np.float32),
        mix=np.eye(4, dtype=np.float32),
    )


def near_ties():
    """Ten scores stand out, and fp16 orders the rest in its own way."""
    rng = np.random.default_rng(0)
    x = 1 + 4e-4 * normal(rng, (ROWS, 16))
    x[:10] += np.arange(1, 11, dtype=np.float32)[:, None]
    return {"x": x, "anchors": normal(rng, (ROWS, 4))}


@pytest.mark.parametrize("keep", [ROWS, 20])
def test_near_ties_in_another_order_or_at_the_cut_are_no_fault(keep):
    model, sample = detector(keep=keep), near_ties()
    narrow = ingot.build(model, device="cpu", precision="fp16", layer_precisions={"*": "fp16"})
    wide = ingot.build(model, device="cpu", precision="fp32")
    assert np.mean(narrow.run(sample)["labels"] != wide.run(sample)["labels"]) > 0.1
    assert ingot.check(narrow, samples=[sample]).passed


def test_wrong_boxes_are_a_fault_in_any_order():
    model = detector("high = Add (picked, large)  mixed = MatMul (high, mix)  boxes = Sub (mixed, large)")
    engine = ingot.build(model, device="cpu", precision="fp16", layer_precisions={"*": "fp16"})
    report = ingot.check(engine, samples=[near_ties()], onnxruntime=False)
    assert not report.passed
