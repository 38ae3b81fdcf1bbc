"""ONNX Runtime's own operators, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import ingot
from operator_checks import assert_close, check, check_node, make_model, normal, peer_session

ROWS = {"x": ((1, 1, 24), (3, 9, 24))}
VECTORS = dict.fromkeys(("gamma", "beta", "bias"), (24,))


def model(text, **weights):
    made = make_model(text, **weights)
    made.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return made


@pytest.mark.parametrize(
    "body",
    [
        "y = com.microsoft.Gelu (x)",
        "y = com.microsoft.BiasGelu (x, bias)",
        "y = com.microsoft.FastGelu (x)",
        "y = com.microsoft.FastGelu (x, bias)",
        "y = com.microsoft.QuickGelu (x)",
        "y = com.microsoft.QuickGelu <alpha = 0.5> (x)",
        "y = SimplifiedLayerNormalization (x, gamma)",
        "y = SimplifiedLayerNormalization <axis = 2, epsilon = 0.5, stash_type = 1> (x, gamma)",
        "s = Sin (x)  y = com.microsoft.SkipLayerNormalization (x, s, gamma)",
        "s = Sin (x)  y = com.microsoft.SkipLayerNormalization <epsilon = 0.5> (x, s, gamma, beta, bias)",
        's = Sin (x)  y = com.microsoft.SkipLayerNormalization (x, s, gamma, "", bias)',
        "s = ReduceMax (x, first)  y = com.microsoft.SkipLayerNormalization (x, s, gamma, beta)",
        's = Sin (x)  n, "", "", t = com.microsoft.SkipLayerNormalization (x, s, gamma, beta, bias)  y = Sub (n, t)',
        "s = Sin (x)  y = com.microsoft.SkipSimplifiedLayerNormalization (x, s, gamma)",
        's = Sin(x)  n, "", "", t = com.microsoft.SkipSimplifiedLayerNormalization(x, s, gamma, bias)  y = Sub(n, t)',
    ],
)
def test_an_operator_on_rows(body, device):
    check(model(f"(float[B,T,24] x) => (float[B,T,24] y) {{ {body} }}", first=np.int64([0]), **VECTORS), device, ROWS)


@pytest.mark.parametrize(
    ("a", "b", "options"),
    [
        ((2, 3, 4), (4, 5), {}),
        ((2, 4, 3), (2, 5, 4), {"transA": 1, "transB": 1, "alpha": 0.5}),
        ((3, 2, 6, 4), (5, 2, 6, 4), {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
    ],
)
def test_a_fused_product(a, b, options, device):
    rng = np.random.default_rng(0)
    check_node(device, "FusedMatMul", [normal(rng, a), normal(rng, b)], **options)


def test_the_statistics_of_a_norm(device):
    text = """(float[2,5,24] x) => (float[2,5,1] mean, float[2,5,1] inverse, float[2,5,1] inverse_root) {
      a, mean, inverse = com.microsoft.SkipLayerNormalization (x, x, gamma)
      b, inverse_root = SimplifiedLayerNormalization <epsilon = 0.0> (x, gamma) }"""
    x = normal(np.random.default_rng(0), (2, 5, 24))
    expected = [2 * x.mean(2), 1 / (2 * x.std(2)), (x * x).mean(2) ** -0.5]
    outputs = ingot.build(model(text, **VECTORS), device=device).run({"x": x})
    assert_close(outputs, [values[..., None] for values in expected], 1e-5)


def test_a_sum_in_float16_is_rounded_once(device):
    text = """(float16[2,5,24] x, float16[2,5,24] s) => (float16[2,5,24] y, float16[2,5,24] total) {
      y, "", "", total = com.microsoft.SkipLayerNormalization (x, s, gamma) }"""
    x, s = (300 * normal(np.random.default_rng(0), (2, 2, 5, 24))).astype(np.float16)
    total = x.astype(np.float32) + s
    y = (total - total.mean(2, keepdims=True)) / total.std(2, keepdims=True)
    outputs = ingot.build(model(text, gamma=np.ones(24, np.float16)), device=device).run({"x": x, "s": s})
    assert_close(outputs, [y.astype(np.float16), total.astype(np.float16)], 5e-4)


def embedding(arguments):
    text = f"""(int32[2,7] ids, int32[2,7] kinds, int32[2,7] mask, int32[1,7] places)
      => (float[2,7,24] y, int32[2] lengths, float[2,7,24] total) {{
      [embed] y, lengths, total = com.microsoft.EmbedLayerNormalization ({arguments}) }}"""
    return model(text, words=(50, 24), positions=(9, 24), segments=(2, 24), **VECTORS)


def tokens():
    rng = np.random.default_rng(0)
    drawn = {"ids": rng.integers(50, size=(2, 7)), "kinds": rng.integers(2, size=(2, 7))}
    drawn |= {"mask": np.arange(7) < [[7], [4]], "places": rng.permutation(9)[None, :7]}
    return {name: values.astype(np.int32) for name, values in drawn.items()}


@pytest.mark.parametrize(
    "arguments",
    [
        'ids, "", words, positions, "", gamma, beta',
        "ids, kinds, words, positions, segments, gamma, beta, mask",
        "ids, kinds, words, positions, segments, gamma, beta, mask, places",
    ],
)
def test_an_embedding(arguments, device):
    made = embedding(arguments)
    assert_close(ingot.build(made, device=device).run(tokens()), peer_session(made).run(None, tokens()), 1e-5)


@pytest.mark.parametrize("token", [-1, 50])
def test_a_token_outside_the_vocabulary_is_an_error(token, device):
    engine = ingot.build(embedding('ids, "", words, positions, "", gamma, beta'), device=device)
    inputs = tokens()
    inputs["ids"][1, 3] = token
    with pytest.raises(ingot.Error, match="node 'embed'"):
        engine.run(inputs)


def test_a_bias_of_another_width_is_named():
    with pytest.raises(ingot.Error, match="the features"):
        ingot.build(
            model("(float[2,8] x) => (float[2,8] y) { y = com.microsoft.BiasGelu (x, b) }", b=(1,)), device="cpu"
        )
