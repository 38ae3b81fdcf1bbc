"""Attention over enough keys that kernels skip some, under masks and scores that must not be skipped wrongly."""

import numpy as np
import pytest

import ingot
from operator_checks import make_model, normal

TOKENS, WIDTH = 700, 64
LOWEST = np.finfo(np.float32).min
QUERY, KEY = np.ogrid[:TOKENS, :TOKENS]


def hide(hidden, value=LOWEST):
    return np.broadcast_to(np.where(hidden, value, 0), (2, 1, TOKENS, TOKENS)).astype(np.float32)


MASKS = {
    "none": hide(False),
    "causal": hide(KEY > QUERY, -np.inf),
    "window": hide(abs(KEY - QUERY) > 90),
    "left padding": hide((KEY > QUERY) | (np.reshape([0, 300], (2, 1, 1, 1)) > KEY)),
    "empty rows": hide((KEY > QUERY) | (QUERY % 200 == 7), -np.inf),
    "two stretches": hide((KEY > 20) & (KEY < 500)),
    "one key": hide(KEY != (QUERY * 7) % TOKENS),
    "a mild mask": hide(KEY > QUERY, -3),
    "a slope": hide(KEY > QUERY) + np.float32((KEY - QUERY) / 64),
    "a NaN": hide(KEY > QUERY) + hide((QUERY == 5) & (KEY == 600), np.nan),
}


def model(mask=None):
    """Eight heads of queries share two of keys and values, by Expand and Reshape. The mask is an input or a weight."""
    heads, shared = f"[2,8,{TOKENS},{WIDTH}]", f"[2,2,{TOKENS},{WIDTH}]"
    port = f", float[2,1,{TOKENS},{TOKENS}] mask" if mask is None else ""
    return make_model(
        f"""(float{heads} q, float{shared} k, float{shared} v{port}) => (float{heads} y) {{
          k1 = Unsqueeze (k, two)  k2 = Expand (k1, groups)  keys = Reshape (k2, all)
          v1 = Unsqueeze (v, two)  v2 = Expand (v1, groups)  values = Reshape (v2, all)
          t = Transpose <perm = [0,1,3,2]> (keys)  s = MatMul (q, t)  a = Mul (s, scale)  b = Add (a, mask)
          p = Softmax (b)  y = MatMul (p, values) }}""",
        two=np.int64([2]),
        groups=np.int64([2, 2, 4, TOKENS, WIDTH]),
        all=np.int64([2, 8, TOKENS, WIDTH]),
        scale=np.float32(0.125),
        **({} if mask is None else {"mask": mask}),
    )


def operands(magnitude=1):
    rng = np.random.default_rng(0)
    sizes = {"q": (8, magnitude), "k": (2, magnitude), "v": (2, 1)}
    draw = {name: scale * normal(rng, (2, heads, TOKENS, WIDTH)) for name, (heads, scale) in sizes.items()}
    return {name: x.astype(np.float16).astype(np.float32) for name, x in draw.items()}


def assert_right(y, inputs, mask):
    q, k, v = inputs["q"], np.repeat(inputs["k"], 4, 1), np.repeat(inputs["v"], 4, 1)
    with np.errstate(invalid="ignore"):
        logits = q @ k.swapaxes(2, 3) * np.float32(0.125) + mask
        weights = np.exp(logits - logits.max(-1, keepdims=True))
        expected = weights / weights.sum(-1, keepdims=True) @ v
    np.testing.assert_allclose(y, expected, atol=4e-3, equal_nan=True)


def attention_step(engine):
    summaries = [step["summary"] for step in engine.describe()["plans"][0]["steps"]]
    (step,) = (summary for summary in summaries if summary.startswith("attention"))
    return step


def test_a_mask_that_is_an_input(device):
    engine = ingot.build(model(), device=device, precision="fp16")
    assert device == "cpu" or "skipping masked keys" in attention_step(engine)
    inputs = operands()
    for mask in MASKS.values():
        assert_right(engine.run(inputs | {"mask": mask})["y"], inputs, mask)


@pytest.mark.parametrize("name", ["window", "left padding", "empty rows", "a NaN"])
def test_a_mask_that_is_a_weight(name, device):
    engine = ingot.build(model(MASKS[name]), device=device, precision="fp16")
    assert device == "cpu" or "skipping masked keys" in attention_step(engine)
    inputs = operands()
    assert_right(engine.run(inputs)["y"], inputs, MASKS[name])


def test_scores_of_billions_pick_the_best_key(device):
    engine = ingot.build(model(MASKS["causal"]), device=device, precision="fp16")
    inputs = operands(magnitude=12000)
    assert_right(engine.run(inputs)["y"], inputs, MASKS["causal"])
