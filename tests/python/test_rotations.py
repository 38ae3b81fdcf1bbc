"""Rotary embeddings and splits after a projection, which a GPU's product takes into its epilogue."""

import numpy as np
import pytest

import ingot
from operator_checks import assert_close, make_model, normal, peer_session


@pytest.mark.parametrize(
    ("width", "attributes", "rotated"),
    [(16, "", 16), (48, "", 48), (12, "", 12), (16, ", interleaved = 1", 16), (32, ", rotary_embedding_dim = 16", 16)],
)
@pytest.mark.parametrize("extra", [0, 8])
def test_each_range_of_a_projection_goes_where_it_belongs(device, messages, width, attributes, rotated, extra):
    model = make_model(
        f"""(float[batch,tokens,64] x,
             float[batch,tokens,{rotated // 2}] cos, float[batch,tokens,{rotated // 2}] sin)
            => (float[batch,tokens,?] q, float[batch,tokens,?] k, float[batch,tokens,?] v)
            <int64[3] parts = {{{3 * width},{width},{width + extra}}}> {{
          sums = MatMul (x, w)  all = Add (sums, bias)  q0, k0, v = Split <axis = 2> (all, parts)
          q = RotaryEmbedding <num_heads = 3{attributes}> (q0, cos, sin)
          k = RotaryEmbedding <num_heads = 1{attributes}> (k0, cos, sin) }}""",
        w=(64, 5 * width + extra),
        bias=(5 * width + extra,),
    )
    model.opset_import[0].version = 23
    dims = {"batch": (1, 1, 2), "tokens": (1, 3, 21)}
    engine = ingot.build(model, device=device, precision="fp16", effort=0, dims=dims)
    for shape in ((1, 1), (2, 21)):
        random = np.random.default_rng(shape)
        widths = {"x": 64, "cos": rotated // 2, "sin": rotated // 2}
        feed = {name: normal(random, (*shape, count)) for name, count in widths.items()}
        assert_close(engine.run(feed), peer_session(model).run(None, feed), 4e-3)
    assert not [message for message in messages if "differs from plain loops" in message]
    if (device, attributes, extra) == ("cuda", "", 0) and width % 16 == 0:
        assert not [step for step in engine.describe()["plans"][0]["steps"] if step["summary"].startswith("pointwise")]
