"""The forms that a prompt may have."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

from ingot._arrays import to_host
from ingot._engine import Engine
from ingot._generation.decoder import Array
from ingot._native import Error


def _is_text(prompt: Any) -> bool:
    is_list = isinstance(prompt, Sequence) and len(prompt) > 0
    return isinstance(prompt, str) or (is_list and all(isinstance(item, Mapping) for item in prompt))


class Prompts:
    """`rows` are token ids, or the features that an encoder takes."""

    def __init__(self, prompt: Any, encode: Callable[[Any], list[int]], encoder: Engine | None) -> None:
        port = encoder.inputs[0] if encoder else None
        rank = len(port.shape or ()) - 1 if port and "float" in port.dtype else None
        self._has_tokens = rank is None
        if not isinstance(prompt, Sequence):
            prompt = to_host("prompt", prompt)
            self.is_batch = prompt.ndim > (rank or 1)
        else:
            self.is_batch = len(prompt) > 0 and not _is_text(prompt) and not isinstance(prompt[0], Integral)
        rows = list(prompt) if self.is_batch else [prompt]
        self.gives_text = not self._has_tokens or any(map(_is_text, rows))
        self.rows: list[Array] = [to_host("prompt", encode(row) if _is_text(row) else row) for row in rows]
        if not self.rows or any(row.size == 0 for row in self.rows):
            raise Error("expected a prompt of at least one token, found an empty one")
        for row in self.rows:
            if row.ndim != (rank or 1) or row.dtype.kind not in ("iu" if self._has_tokens else "f"):
                wanted = "text, chat messages or token ids" if self._has_tokens else f"features of rank {rank}"
                raise Error(f"expected {wanted} as a prompt, found {row.dtype} of the shape {row.shape}")
            if self._has_tokens and row.min() < 0:
                raise Error(f"expected token ids of 0 or more, found {row.min()}")
            if not self._has_tokens and row.shape != self.rows[0].shape:
                raise Error(f"expected features of one shape, found {self.rows[0].shape} and {row.shape}")

    def lengths(self) -> list[int]:
        """In tokens. Features have none."""
        return [len(row) for row in self.rows] if self._has_tokens else []
