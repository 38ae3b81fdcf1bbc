"""A model's files, in a folder or on the Hugging Face hub."""

import json
import re
from pathlib import Path
from typing import Any

from ingot._hub import fetch
from ingot._native import Error

_DECODERS = ("model.onnx", "decoder_model_merged.onnx")


class Files:
    """`name` is a folder, or OWNER/NAME with an optional hf:// before it and @REVISION after it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = Path(name).expanduser()
        self.repository: str | None = None
        self.revision: str | None = None
        if self.folder.is_dir():
            return
        parts = re.fullmatch(r"(?:hf://)?(\w[\w.-]*/\w[\w.-]*)(?:@([^/]+))?/?", name)
        if not parts:
            raise Error(f"expected a folder, an engine, or a model on the hub as OWNER/NAME, found '{name}'")
        self.repository, self.revision = parts.groups()
        import huggingface_hub

        try:
            config = huggingface_hub.hf_hub_download(parts[1], "config.json", revision=self.revision)
        except Exception as error:  # the hub's client has many kinds
            raise Error(f"'{name}' is no folder, and cannot be fetched from the hub: {error}") from error
        self.folder = Path(config).parent

    def find(self, file: str) -> Path | None:
        if self.repository:
            import huggingface_hub
            from huggingface_hub.errors import EntryNotFoundError

            try:
                return Path(huggingface_hub.hf_hub_download(self.repository, file, revision=self.revision))
            except EntryNotFoundError:
                return None
        return self.folder / file if (self.folder / file).is_file() else None

    def settings(self, file: str) -> dict[str, Any]:
        """The object in a JSON file, which is empty if there is no such file."""
        path = self.find(file)
        try:
            found = json.loads(path.read_bytes()) if path else {}
        except ValueError as error:
            raise Error(f"expected JSON in '{path}': {error}") from None
        if not isinstance(found, dict):
            raise Error(f"expected a JSON object in '{path}', found {type(found).__name__}")
        return found

    def onnx(self, *names: str) -> Path | None:
        """The first of these, at the top or in the folder onnx/, with its external data."""
        for file in (f"{folder}{name}" for name in names for folder in ("", "onnx/")):
            if path := self.find(file):
                revision = f"@{self.revision}" if self.revision else ""
                return Path(fetch(f"hf://{self.repository}{revision}/{file}")) if self.repository else path
        return None

    def decoder(self) -> Path | None:
        return self.onnx(*_DECODERS)
