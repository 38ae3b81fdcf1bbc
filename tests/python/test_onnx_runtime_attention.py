"""ONNX Runtime's attention operators, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import ingot
from operator_checks import assert_close, check, check_node, make_model, peer_results, peer_session, run_node


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def kept(*shape):
    return (floats(*shape) > -0.5).astype(np.int32)


MASKS = {
    "none": lambda keys: None,
    "ends": lambda keys: np.int32([keys, 2]),
    "ends_and_starts": lambda keys: np.int32([keys, keys - 1, 1, 0]),
    "keys": lambda keys: kept(2, keys),
    "queries_and_keys": lambda keys: kept(2, 5, keys),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("past", [0, 3])
@pytest.mark.parametrize("options", [{}, {"unidirectional": 1, "scale": 0.1, "mask_filter_value": -3.0}])
def test_attention(mask, past, options, device):
    inputs = [floats(2, 5, 12), floats(12, 48) / 3, floats(48), MASKS[mask](past + 5)]
    inputs.append(floats(2, 2, 2, past, 8) if past else None)
    check_node(device, "Attention", inputs, 2 if past else 1, constants=(1, 2), num_heads=2, **options)


def test_attention_with_wider_values_and_a_bias(device):
    inputs = [floats(2, 5, 12), floats(12, 40) / 3, floats(40), kept(2, 5), None, floats(1, 2, 5, 5)]
    check_node(device, "Attention", inputs, constants=(1, 2), num_heads=2, qkv_hidden_sizes=[8, 8, 24])


def test_quantized_attention(device):
    x, weights = (floats(2, 5, 16) * 20 + 128).astype(np.uint8), (floats(16, 48) * 15).astype(np.int8)
    scales = np.abs(floats(48)) / 50
    inputs = [x, weights, floats(48), np.float32(0.02), scales, kept(2, 5), np.uint8(128), np.zeros(48, np.int8)]
    check_node(device, "QAttention", inputs, constants=(1, 2, 4, 7), num_heads=2)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_attention_is_one_fused_step_at_any_shape(precision, device):
    text = """(float[B,T,32] x, int32[B,T] mask) => (float[B,T,32] y) {
      y = com.microsoft.Attention <num_heads = 2> (x, w, bias, mask) }"""
    model = make_model(text, w=(32, 96), bias=(96,))
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    ranges = {"x": ((1, 2, 32), (3, 40, 32)), "mask": ((1, 2), (3, 40))}
    draw = {"mask": lambda rng, shape: (np.arange(shape[1]) <= rng.integers(shape[1], size=(shape[0], 1))).astype("i4")}
    engine = check(model, device, ranges, draw=draw, precision=precision, error=1e-5 if precision == "fp32" else 5e-3)
    if device == "cpu" or precision == "fp16":
        assert "attention [" in str(engine.describe())


@pytest.mark.parametrize("mask", ["none", "ends", "keys", "queries_and_keys"])
@pytest.mark.parametrize("has_bias", [False, True])
def test_cross_attention(mask, has_bias, device):
    inputs = [floats(2, 5, 16), floats(2, 7, 16), floats(2, 7, 24), floats(56) if has_bias else None, MASKS[mask](7)]
    check_node(device, "MultiHeadAttention", [*inputs, floats(2, 1, 5, 7)], constants=(3,), num_heads=2)


@pytest.mark.parametrize("tokens", [1, 4])
def test_multi_head_attention_with_a_past(tokens, device):
    q, k, v = floats(3, 2, tokens, 16)
    inputs = [q, k, v, floats(48), kept(2, 3 + tokens), None, *floats(2, 2, 2, 3, 8)]
    check_node(device, "MultiHeadAttention", inputs, 3, constants=(3,), num_heads=2, unidirectional=1)


def test_keys_in_heads_have_had_their_bias(device):
    inputs = [floats(2, 5, 16), *floats(2, 2, 2, 7, 8), floats(48)]
    check_node(device, "MultiHeadAttention", inputs, constants=(3,), num_heads=2)


def test_packed_inputs_give_what_separate_ones_do(device):
    packed = floats(2, 5, 2, 3, 8)
    q, k, v = (packed[..., part, :].reshape(2, 5, 16) for part in range(3))
    expected = peer_results("MultiHeadAttention", [q, k, v], num_heads=2)
    for inputs in [packed], [q, packed[..., 1:, :].copy()]:
        assert_close(run_node(device, "MultiHeadAttention", inputs, num_heads=2), expected, 1e-5)


@pytest.mark.parametrize("positions", [np.int64([3]), np.int64([[4, 0, 9], [1, 1, 2]])], ids=["first", "each"])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 3, 24), {}),
        ((2, 3, 24), {"interleaved": 1, "num_heads": 3}),
        ((2, 3, 24), {"num_heads": 2, "rotary_embedding_dim": 8}),
        ((2, 5, 3, 8), {"interleaved": 1}),
    ],
)
def test_rotary_embedding(positions, shape, options, device):
    check_node(device, "RotaryEmbedding", [floats(*shape), positions, *floats(2, 10, 4)], constants=(2, 3), **options)


def test_tables_that_do_not_fit_the_heads_are_an_error():
    with pytest.raises(ingot.Error, match="given the tables"):
        run_node("cpu", "RotaryEmbedding", [floats(2, 3, 24), np.int64([3]), *floats(2, 10, 4)], num_heads=2)


def grouped(tokens, lengths, room, *, packed=False):
    """Four heads of 16 over two, for rows of these total lengths and a past of `room` tokens."""
    batch = len(lengths)
    qkv = np.split(floats(batch, tokens, 128), [64, 96], 2)
    past = [None, None] if room is None else list(floats(2, batch, 2, room, 16))
    qkv = [np.concatenate(qkv, 2), None, None] if packed else [part.copy() for part in qkv]
    return [*qkv, *past, np.int32(lengths) - 1, np.int32(max(lengths))]


def check_grouped(device, inputs, **options):
    """Only what lies within each row's length is defined."""
    options |= {"num_heads": 4, "kv_num_heads": 2, "constants": range(6, min(len(inputs), 9))}
    found = run_node(device, "GroupQueryAttention", inputs, 3, **options)
    expected = peer_results("GroupQueryAttention", inputs, 3, **options)
    assert [y.shape for y in found.values()] == [y.shape for y in expected]
    for row, last in enumerate(inputs[5]):
        own = {name: y[row, ..., : last + 1, :] for name, y in found.items()}
        assert_close(own, [y[row, ..., : last + 1, :] for y in expected], 1e-5)


STEPS = {
    "no_cache": (6, [6, 6], None),
    "empty_cache": (6, [6, 6], 0),
    "padded_prompt": (6, [6, 4], 0),
    "next_token": (1, [8, 8], 7),
    "ragged_rows": (1, [5, 8], 7),
    "shared_buffer": (1, [5, 8], 12),
    "next_chunk": (3, [9], 6),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_rotary": 1, "scale": 0.1, "local_window_size": 3},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 1.5, "smooth_softmax": 1},
    ],
)
def test_group_query_attention(step, options, device):
    tables = list(floats(2, 16, 8)) if options else []
    check_grouped(device, grouped(*STEPS[step], packed="scale" in options) + tables, **options)


@pytest.mark.parametrize("step", ["no_cache", "next_token"])
def test_group_query_attention_with_a_bias_and_sinks(step, device):
    tokens, lengths, _ = STEPS[step]
    check_grouped(device, [*grouped(*STEPS[step]), None, None, None, floats(2, 1, tokens, lengths[0]), floats(4)])


def test_group_query_attention_at_given_positions(device):
    check_grouped(device, [*grouped(*STEPS["next_token"]), *floats(2, 16, 8), np.int64([[2], [11]])], do_rotary=1)


def test_group_query_attention_in_both_directions(device):
    check_grouped(device, grouped(*STEPS["padded_prompt"]), causal=0)


def test_group_query_attention_normalizes_its_heads(device):
    inputs, gains, options = grouped(*STEPS["next_chunk"]), floats(2, 16), {"num_heads": 4, "kv_num_heads": 2}
    normed = list(inputs)
    for k, epsilon in enumerate([0.5, 0.25]):
        heads = inputs[k].reshape(-1, 16)
        normed[k] = (heads / np.sqrt((heads**2).mean(1, keepdims=True) + epsilon) * gains[k]).reshape(inputs[k].shape)
    inputs += [*[None] * 7, *gains]
    found = run_node(device, "GroupQueryAttention", inputs, 3, qk_norm_epsilon=0.5, k_norm_epsilon=0.25, **options)
    assert_close(found, peer_results("GroupQueryAttention", normed, 3, **options), 1e-5)


def test_one_plan_decodes_at_every_length(device):
    text = """(float[1,T,128] x, float[1,2,P,16] keys, float[1,2,P,16] values, int64[1,L] mask)
      => (float[1,T,64] y, float[1,2,?,16] next_keys, float[1,2,?,16] next_values) <int64 one = {1}> {
      count = ReduceSum <keepdims = 0> (mask, axes)  last = Sub (count, one)  lasts = Cast <to = 6> (last)
      shape = Shape (mask)  length = Gather (shape, one)  total = Cast <to = 6> (length)
      y, next_keys, next_values = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2>
                                  (x, "", "", keys, values, lasts, total) }"""
    model = make_model(text, axes=np.int64([1]))
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    cache = ((1, 2, 0, 16), (1, 2, 4, 16), (1, 2, 9, 16))
    shapes = {"x": ((1, 1, 128), (1, 1, 128), (1, 5, 128)), "keys": cache, "values": cache}
    engine = ingot.build(model, device=device, precision="fp32", shapes=shapes | {"mask": ((1, 1), (1, 5), (1, 10))})
    keys = values = np.zeros(cache[0], np.float32)
    for tokens in 5, 1, 1, 2:
        feed = {"x": floats(1, tokens, 128), "keys": keys, "values": values}
        feed["mask"] = np.ones((1, keys.shape[2] + tokens), np.int64)
        outputs = engine.run(feed)
        assert_close(outputs, peer_session(model).run(None, feed), 1e-5)
        keys, values = outputs["next_keys"], outputs["next_values"]
    assert len(engine.describe()["plans"]) == 1


@pytest.mark.parametrize("lengths", [[0, 8], [9, 8]])
def test_a_length_outside_the_cache_is_an_error(lengths, device):
    inputs = grouped(1, [8, 8], 7)
    inputs[5] = np.int32(lengths) - 1
    with pytest.raises(ingot.Error, match="node 'node'"):
        run_node(device, "GroupQueryAttention", inputs, 3, constants=(6,), num_heads=4, kv_num_heads=2)


@pytest.mark.parametrize("options", [{"sliding_window_cache": 1}, {"k_quant_type": "PER_TENSOR"}, {"num_heads": 0}])
def test_a_refused_attribute_is_named(options):
    with pytest.raises(ingot.Error, match=next(iter(options))):
        run_node("cpu", "GroupQueryAttention", grouped(1, [8], 7), 3, **{"num_heads": 4, "kv_num_heads": 2} | options)
