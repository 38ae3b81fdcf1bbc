"""One batch of sequences in a decoder with state. Its logits stay on the device."""

from typing import Any

import numpy as np
import numpy.typing as npt

from ingot import _native
from ingot._arrays import as_type
from ingot._engine import Engine
from ingot._native import Error

Array = npt.NDArray[Any]

_MADE_HERE = ("attention_mask", "decoder_attention_mask", "position_ids", "cache_position", "num_logits_to_keep")
_FROM_ENCODER = ("encoder_hidden_states", "encoder_attention_mask")


class Decoder:
    """It feeds the inputs that exporters usually give a decoder, by name. The first other one takes the tokens."""

    def __init__(self, engine: Engine) -> None:
        if not engine.state:
            raise Error("expected an engine with state, found none; build it with state='auto'")
        self._ports = {port.name: port for port in engine.inputs}
        others = [port for port in engine.inputs if port.name not in _MADE_HERE + _FROM_ENCODER]
        if len(others) != 1 or others[0].dtype not in ("int32", "int64") or len(others[0].shape or ()) != 2:
            raise Error(
                "expected a decoder with one input of token ids, [batch, tokens], beside its mask and positions; "
                f"found {[port.name for port in others]}"
            )
        self._ids = others[0]
        self._engine = engine
        self.logits = next((port for port in engine.outputs if port.name == "logits"), engine.outputs[0])
        self._context = engine.context()
        self.reset()

    def reset(self) -> None:
        self._context.reset()
        self.length = 0
        self._padding: Array = np.zeros((1, 1), np.int64)
        self._always: dict[str, Any] = {}
        self._once: dict[str, Any] = {}

    @property
    def takes_padding(self) -> bool:
        """Whether rows can be padded on the left. GroupQueryAttention would count them from there."""
        plans = self._engine.describe()["plans"]
        appends = bool(plans) and not any(
            plan["assumes_full_rows"] or (plan["for_one_token"] and plan["copied_state"]) for plan in plans
        )
        return {"attention_mask", "position_ids"} <= self._ports.keys() and appends and self._fixed(0) is None

    def _fixed(self, axis: int) -> int | None:
        extent = (self._ids.shape or ())[axis]
        return extent if isinstance(extent, int) else None

    def pad(self, counts: Array) -> None:
        """Says how many of each row's first tokens are padding."""
        self._padding = counts[:, None]

    def attend_to(self, encoder: Engine, source: dict[str, Array]) -> None:
        types = {port.name: port.dtype for port in encoder.inputs}
        given = {name: array.astype(types[name], copy=False) for name, array in source.items() if name in types}
        results = encoder.context()._native.run_resident(given, {})
        pairs = self._engine.state.items()
        self._once = {state: results[output] for state, output in pairs if output in results}
        if "encoder_hidden_states" in self._ports:
            self._always["encoder_hidden_states"] = results[encoder.outputs[0].name]
        if port := self._ports.get("encoder_attention_mask"):
            self._always[port.name] = source["attention_mask"].astype(port.dtype)

    def feed(self, ids: Array) -> _native.Result:
        """The logits after [batch, tokens] more."""
        step = self._fixed(1) or ids.shape[1]
        for begin in range(0, ids.shape[1], step):
            logits = self._run(ids[:, begin : begin + step])
        return logits

    def _run(self, ids: Array) -> _native.Result:
        end = self.length + ids.shape[1]
        feed = {self._ids.name: np.ascontiguousarray(ids, self._ids.dtype)} | self._always | self._once
        for name in self._ports.keys() & _MADE_HERE:
            if name.endswith("mask"):
                value = np.broadcast_to(np.arange(end) >= self._padding, (len(ids), end))
            elif name == "position_ids":
                value = np.broadcast_to(np.maximum(np.arange(self.length, end) - self._padding, 0), ids.shape)
            else:
                value = np.arange(self.length, end) if name == "cache_position" else np.array(1)
            feed[name] = value.astype(self._ports[name].dtype, order="C")
        arrays = {name: value for name, value in feed.items() if isinstance(value, np.ndarray)}
        results = {name: value for name, value in feed.items() if isinstance(value, _native.Result)}
        logits = self._context._native.run_resident(arrays, results)[self.logits.name]
        self.length, self._once = end, {}
        return logits

    def download(self, logits: _native.Result) -> Array:
        return as_type(self._context._native.download(logits), self.logits.dtype)
