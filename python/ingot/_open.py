"""For the calls that take an engine, its file or a model alike."""

import os
from typing import Any

from ingot import _native
from ingot._arguments import to_model
from ingot._engine import Engine, build, load
from ingot._native import Error


def is_built(model: Any) -> bool:
    if isinstance(model, str | os.PathLike):
        return _native.is_engine(to_model(model)[0])
    return isinstance(model, Engine)


def open_engine(model: Any, samples: list[dict[str, Any]], options: dict[str, Any]) -> Engine:
    if not is_built(model):
        return build(model, samples=samples, **options)
    if late := sorted(
        options.keys() - (set() if isinstance(model, Engine) else {"device", "logger", "cache", "threads"})
    ):
        raise Error(f"the engine is built already, so {late} come too late; give them to `build`")
    return model if isinstance(model, Engine) else load(model, **options)
