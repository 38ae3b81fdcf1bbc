"""Between text and tokens."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

from ingot._generation.files import Files
from ingot._generation.needs import need
from ingot._native import Error

Message = Mapping[str, Any]


def _refuse(message: str) -> NoReturn:
    raise Error(f"the chat template refuses the messages: {message}")


class Text:
    def __init__(self, files: Files) -> None:
        path = files.find("tokenizer.json")
        if path is None:
            raise Error(f"expected a tokenizer.json in '{files.name}', found none; give token ids instead of text")
        tokenizers = need("tokenizers")
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # it has no kind of its own
            raise Error(f"cannot read '{path}': {error}") from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        settings = files.settings("tokenizer_config.json")
        self._special = {
            name: value["content"] if isinstance(value, dict) else value
            for name, value in settings.items()
            if name.endswith("_token") and isinstance(value, str | dict)
        }
        own = files.find("chat_template.jinja")
        template = own.read_text(encoding="utf-8-sig") if own else settings.get("chat_template")
        if isinstance(template, list):
            template = next((entry["template"] for entry in template if entry["name"] == "default"), None)
        self._template: str | None = template

    @property
    def end(self) -> int | None:
        found: int | None = self._tokenizer.token_to_id(self._special.get("eos_token", ""))
        return found

    def encode(self, prompt: str | Sequence[Message], chat: bool) -> list[int]:
        if isinstance(prompt, str) and not (chat and self._template):
            return list(self._tokenizer.encode(prompt).ids)
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
        return list(self._tokenizer.encode(self._render(messages), add_special_tokens=False).ids)

    def _render(self, messages: list[Any]) -> str:
        """A template comes with the model, so it runs in Jinja's sandbox."""
        if not self._template:
            raise Error("expected a model with a chat template for a list of messages, found none; give text")
        jinja, sandbox = need("jinja2"), need("jinja2.sandbox")
        environment = sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False} | options)
        environment.globals.update(raise_exception=_refuse, strftime_now=lambda form: datetime.now().strftime(form))
        try:
            template = environment.from_string(self._template)
            return str(template.render(messages=messages, add_generation_prompt=True, **self._special))
        except (jinja.TemplateError, TypeError) as error:
            raise Error(f"cannot apply the model's chat template: {error}") from error

    def decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens))


class Stream:
    """Gives the text that each token adds. A character may span tokens, and spaces depend on the token before."""

    def __init__(self, text: Text, before: list[int]) -> None:
        self._text = text
        self._tokens = before[-4:]
        self._given = len(self._tokens)  # those that are only there as context

    def add(self, token: int) -> str:
        self._tokens.append(token)
        piece = self.rest()
        if not piece or piece.endswith("\ufffd"):
            return ""
        del self._tokens[: self._given]
        self._given = len(self._tokens)
        return piece

    def rest(self) -> str:
        return self._text.decode(self._tokens)[len(self._text.decode(self._tokens[: self._given])) :]
