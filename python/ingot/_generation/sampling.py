"""Chooses each row's next token, with a small model on the decoder's device."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from ingot import _native
from ingot._engine import build
from ingot._generation.decoder import Array
from ingot._generation.needs import need
from ingot._native import Error

_TYPES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0
    top_k: int | None = None
    top_p: float = 1

    def __post_init__(self) -> None:
        if not isinstance(self.temperature, Real) or not 0 <= self.temperature < math.inf:
            raise Error(f"expected a temperature of 0 or more, found {self.temperature!r}")
        if self.top_k is not None and (not isinstance(self.top_k, Integral) or self.top_k < 1):
            raise Error(f"expected a top_k of 1 or more, found {self.top_k!r}")
        if not isinstance(self.top_p, Real) or not 0 < self.top_p <= 1:
            raise Error(f"expected a top_p above 0 and at most 1, found {self.top_p!r}")


@dataclass(frozen=True)
class Form:
    """All that a sampler's model depends on."""

    device: str
    dtype: str
    rank: int
    words: int
    draws: bool
    candidates: int | None  # the best so many are sorted
    banned: frozenset[int]


def form_for(logits: _native.Result, device: str, sampling: Sampling, banned: frozenset[int]) -> Form:
    words, draws = logits.shape[-1], sampling.temperature > 0
    is_cut = draws and (sampling.top_k is not None or sampling.top_p < 1)
    candidates = min(sampling.top_k or words, words) if is_cut else None
    return Form(device, logits.dtype, len(logits.shape), words, draws, candidates, banned)


def _model(form: Form) -> Any:
    """A draw takes the first token at which the running sum of the probabilities passes a uniform number."""
    onnx = need("onnx")
    inputs = f"{_TYPES.get(form.dtype, form.dtype)}[batch, {'tokens, ' * (form.rank - 2)}{form.words}] logits"
    nodes = ["last = Gather <axis = 1> (logits, end)" if form.rank == 3 else "last = Identity (logits)"]
    nodes += ["wide = Cast <to = 1> (last)", "scores = Add (wide, bias)"]
    if not form.draws:
        nodes.append("token = ArgMax <axis = 1> (scores)")
    else:
        inputs += ", float[batch, 3] draws"
        nodes.append("temperature, top_p, uniform = Split <axis = 1, num_outputs = 3> (draws)")
        nodes.append("best, places = TopK (scores, count)" if form.candidates else "best = Identity (scores)")
        nodes.append("""
            peak = ReduceMax (best, across)  below = Sub (best, peak)  scaled = Div (below, temperature)
            weights = Exp (scaled)  sums = CumSum (weights, one)  before = CumSum <exclusive = 1> (weights, one)
            total = ReduceMax (sums, across)  limit = Mul (total, top_p)  is_kept = Less (before, limit)
            kept = Where (is_kept, sums, zero)  mass = ReduceMax (kept, across)  point = Mul (mass, uniform)
            is_past = Greater (sums, point)  is_possible = Greater (weights, zero)  is_hit = And (is_past, is_possible)
            hits = Cast <to = 1> (is_hit)  place = ArgMax <axis = 1> (hits)""")
        nodes.append(
            "token = GatherElements <axis = 1> (places, place)" if form.candidates else "token = Identity (place)"
        )
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 18]>
        sampler ({inputs}) => (int64[batch, 1] token)
        <int64 end = {{-1}}, int64 one = {{1}}, int64[1] across = {{1}}, int64[1] count = {{{form.candidates or 1}}},
         float zero = {{0}}> {{ {" ".join(nodes)} }}""")
    bias = np.zeros(form.words, np.float32)
    bias[[token for token in form.banned if token < form.words]] = -np.inf
    model.graph.initializer.append(onnx.numpy_helper.from_array(bias, "bias"))
    return model


class Sampler:
    def __init__(self, form: Form, **options: Any) -> None:
        self._draws = form.draws
        self._context = build(_model(form), device=form.device, precision="fp32", effort=0, **options).context()

    def choose(self, logits: _native.Result, sampling: Sampling, uniforms: Array) -> Array:
        """[batch, 1]. `uniforms` are from [0, 1), one for each row."""
        arrays = {}
        if self._draws:
            draws = arrays["draws"] = np.empty((len(uniforms), 3), np.float32)
            draws[:, 0] = max(sampling.temperature, float(np.finfo(np.float32).tiny))
            draws[:, 1], draws[:, 2] = sampling.top_p, uniforms
        native = self._context._native
        return native.download(native.run_resident(arrays, {"logits": logits})["token"])
