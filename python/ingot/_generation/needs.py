"""The packages that only generation needs."""

import importlib
from typing import Any

from ingot._native import Error


def need(module: str, extra: str = "generate") -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Error(f"this needs the package {module}; install ingot-runtime[{extra}] ({error})") from error
