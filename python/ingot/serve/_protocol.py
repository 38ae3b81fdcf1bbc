"""The bodies of KServe v2's HTTP protocol, with the binary tensor extension."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ingot import TensorInfo
from ingot.serve._errors import BadRequest
from ingot.serve._tensors import Arrays, datatype_of, from_bytes, from_json

HEADER_LENGTH = "Inference-Header-Content-Length"
VERSION = "1"
_MOST_AXES = 32  # NumPy 1's
_OTHER_EXTENSIONS = ("classification", "shared_memory_region", "sequence_id")

Json = dict[str, Any]


@dataclass(frozen=True)
class Inference:
    inputs: Arrays
    outputs: dict[str, bool]  # those to give, and whether as bytes
    id: str | None


class Protocol:
    def __init__(self, name: str, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> None:
        self.name = name
        self._inputs = {port.name: port for port in inputs}
        self._outputs = {port.name: port for port in outputs}
        self.metadata = {"name": name, "versions": [VERSION], "platform": "ingot"} | {
            "inputs": [_describe(port) for port in inputs],
            "outputs": [_describe(port) for port in outputs],
        }

    def decode(self, body: bytes, header_length: str | None) -> Inference:
        request, binary = _split(body, header_length)
        inputs: Arrays = {}
        for name, entry in _by_name(request.get("inputs"), "input", self._inputs).items():
            port, size = self._inputs[name], _parameters(entry).get("binary_data_size")
            shape = _checked_shape(port, entry)
            if size is None:
                inputs[name] = from_json(port, shape, entry.get("data"))
                continue
            if type(size) is not int or not 0 <= size <= len(binary):
                raise BadRequest(f"input '{name}': its binary_data_size is {size!r:.40}, with {len(binary)} bytes left")
            if "data" in entry:
                raise BadRequest(f"input '{name}': expected data or a binary_data_size, found both")
            inputs[name], binary = from_bytes(port, shape, binary[:size]), binary[size:]
        if missing := [name for name in self._inputs if name not in inputs]:
            raise BadRequest(f"the request lacks the inputs {missing}")
        if binary:
            raise BadRequest(f"{len(binary)} bytes at the end of the request belong to no input")
        if not isinstance(request.get("id"), str | None):
            raise BadRequest(f"expected a string as the id, found {request['id']!r:.40}")

        as_bytes = _flag(request, "binary_data_output", default=False)
        asked = {} if request.get("outputs") is None else _by_name(request["outputs"], "output", self._outputs)
        outputs = {name: _flag(asked.get(name, {}), "binary_data", as_bytes) for name in asked or self._outputs}
        return Inference(inputs, outputs, request.get("id"))

    def encode(self, inference: Inference, results: Arrays) -> tuple[bytes, int | None]:
        """The body and, if bytes follow its JSON, that JSON's length."""
        entries, blocks = [], []
        for name, as_bytes in inference.outputs.items():
            array = results[name]
            entry: Json = {"name": name, "datatype": datatype_of(self._outputs[name]), "shape": array.shape}
            if as_bytes:
                entry["parameters"] = {"binary_data_size": array.nbytes}
                blocks.append(array.tobytes())
            else:
                entry["data"] = array.ravel().tolist()
            entries.append(entry)
        reply = {"model_name": self.name, "model_version": VERSION, "outputs": entries}
        header = json.dumps(reply if inference.id is None else reply | {"id": inference.id}).encode()
        return b"".join([header, *blocks]), len(header) if blocks else None


def _extents(port: TensorInfo) -> list[int]:
    return [-1] if port.shape is None else [extent if isinstance(extent, int) else -1 for extent in port.shape]


def _describe(port: TensorInfo) -> Json:
    return {"name": port.name, "datatype": datatype_of(port), "shape": _extents(port)}


def _split(body: bytes, header_length: str | None) -> tuple[Json, memoryview]:
    try:
        length = len(body) if header_length is None else int(header_length)
    except ValueError:
        length = -1
    if not 0 <= length <= len(body):
        raise BadRequest(f"expected a {HEADER_LENGTH} from 0 to {len(body)}, found {header_length!r:.40}")
    try:
        request = json.loads(body[:length])
    except (ValueError, RecursionError) as error:
        hint = f"; binary tensors need an {HEADER_LENGTH}" if header_length is None else ""
        raise BadRequest(f"the request is not valid JSON ({error}){hint}") from None
    if not isinstance(request, dict):
        raise BadRequest(f"expected a JSON object as the request, found {request!r:.40}")
    return request, memoryview(body)[length:]


def _by_name(entries: object, role: str, ports: dict[str, TensorInfo]) -> dict[str, Json]:
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise BadRequest(f"expected a list of objects as '{role}s', found {entries!r:.40}")
    named = {}
    for entry in entries:
        name = entry.get("name")
        if not isinstance(name, str) or name not in ports:
            raise BadRequest(f"expected one of the {role}s {list(ports)}, found {name!r:.200}")
        if name in named:
            raise BadRequest(f"{role} '{name}' is named twice")
        named[name] = entry
    return named


def _parameters(entry: Json) -> Json:
    parameters = entry.get("parameters") or {}
    if not isinstance(parameters, dict):
        raise BadRequest(f"expected an object as 'parameters', found {parameters!r:.40}")
    for name in _OTHER_EXTENSIONS:
        if parameters.get(name):
            raise BadRequest(f"the parameter '{name}' belongs to an extension that this server does not have")
    return parameters


def _flag(entry: Json, name: str, default: bool) -> bool:
    value = _parameters(entry).get(name, default)
    if not isinstance(value, bool):
        raise BadRequest(f"expected true or false as '{name}', found {value!r:.40}")
    return value


def _checked_shape(port: TensorInfo, entry: Json) -> list[int]:
    """Checks the type and the declared extents. The engine checks the profile."""
    if entry.get("datatype") != datatype_of(port):
        raise BadRequest(f"input '{port.name}': expected {datatype_of(port)}, found {entry.get('datatype')!r:.40}")
    shape = entry.get("shape")
    if not isinstance(shape, list) or not all(type(extent) is int and extent >= 0 for extent in shape):
        raise BadRequest(f"input '{port.name}': expected a list of extents as its shape, found {shape!r:.80}")
    if len(shape) > _MOST_AXES or math.prod(filter(None, shape)) >= 2**48:
        raise BadRequest(f"input '{port.name}': the shape {shape!r:.80} is too large")
    declared = _extents(port)
    if port.shape is not None and (
        len(shape) != len(declared) or any(a not in (-1, b) for a, b in zip(declared, shape, strict=True))
    ):
        raise BadRequest(f"input '{port.name}': expected the shape {declared}, found {shape}")
    return shape
