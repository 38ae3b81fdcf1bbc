"""`ingot.generate`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import zip_longest
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from ingot import _native
from ingot._arguments import to_seed
from ingot._engine import Engine, build
from ingot._generation.checkpoint import exported
from ingot._generation.decoder import Array, Decoder
from ingot._generation.files import Files
from ingot._generation.prompts import Prompts
from ingot._generation.rules import Rules
from ingot._generation.sampling import Form, Sampler, Sampling, form_for
from ingot._generation.text import Stream, Text
from ingot._native import Error
from ingot._open import open_engine

Step = list[int | None]  # a token for each row that goes on


class Generator:
    """A model that is ready to generate. `generate` says what it takes."""

    def __init__(self, model: str | os.PathLike[str] | Engine, **options: Any) -> None:
        self._shared = {name: options[name] for name in ("logger", "cache", "threads") if name in options}
        self._files: Files | None = None
        self.encoder: Engine | None = None
        if isinstance(model, Engine) or Path(model).is_file():
            is_onnx = not isinstance(model, Engine) and not _native.is_engine(os.fsencode(model))
            self.engine = open_engine(model, [], _for_decoder(options) if is_onnx else options)
        else:
            files = self._files = Files(os.fspath(model))
            if (decoder := files.decoder()) is None:
                files = exported(files, Path(options.get("cache") or os.fsdecode(_native.cache_folder())))
                decoder = files.folder / "model.onnx"
            options = _for_decoder(options)
            self.engine = build(decoder, **options)
            if encoder := files.onnx("encoder_model.onnx"):
                shared = {name: value for name, value in options.items() if name not in ("state", "dims", "shapes")}
                self.encoder = build(encoder, **shared)
        self._rules = Rules(self._files, self.encoder is not None)
        self._idle = [Decoder(self.engine)]
        self._takes_padding = self.encoder is not None or self._idle[0].takes_padding
        self._samplers: dict[Form, Sampler] = {}

    @cached_property
    def _text(self) -> Text:
        if self._files is None:
            raise Error("expected token ids for an engine or an ONNX file, which has no tokenizer; found text")
        return Text(self._files)

    def generate(
        self,
        prompt: Any,
        *,
        max_tokens: int = 256,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop: Sequence[int] | None = None,
        chat: bool = True,
    ) -> Iterator[Any]:
        """As `ingot.generate`."""
        if not isinstance(max_tokens, Integral) or max_tokens < 0:
            raise Error(f"expected a max_tokens of 0 or more, found {max_tokens!r}")
        if temperature is None:
            temperature = 0 if top_k is None and top_p is None else 1
        sampling = Sampling(temperature, top_k, 1 if top_p is None else top_p)
        prompts = Prompts(prompt, lambda text: self._text.encode(text, chat), self.encoder)
        self._rules.check(prompts.lengths())
        ends = self._rules.ends | ({self._text.end} if prompts.gives_text else set()) if stop is None else set(stop)
        # Each row has its own numbers, so that it gets the same tokens whether or not it can share a batch.
        sources = [np.random.default_rng(own) for own in np.random.SeedSequence(to_seed(seed)).spawn(len(prompts.rows))]
        together = self._takes_padding or len(prompts.rows) == 1
        parts = [slice(None)] if together else [slice(k, k + 1) for k in range(len(prompts.rows))]
        runs = [self._steps(prompts.rows[part], sources[part], sampling, ends, max_tokens) for part in parts]
        steps = ([token for step in steps for token in step] for steps in zip_longest(*runs, fillvalue=[None]))
        if not prompts.gives_text:
            return (step if prompts.is_batch else step[0] for step in steps)
        pieces = self._pieces(steps, [[] if self.encoder else row.tolist() for row in prompts.rows])
        return (step if prompts.is_batch else step[0] for step in pieces if any(step))

    def _pieces(self, steps: Iterator[Step], before: list[list[int]]) -> Iterator[list[str]]:
        streams = [Stream(self._text, tokens) for tokens in before]
        for step in steps:
            yield ["" if token is None else stream.add(token) for stream, token in zip(streams, step, strict=True)]
        yield [stream.rest() for stream in streams]

    def _steps(
        self, rows: list[Array], sources: list[np.random.Generator], sampling: Sampling, ends: set[Any], most: int
    ) -> Iterator[Step]:
        decoder = self._idle.pop() if self._idle else Decoder(self.engine)
        try:
            ids = self._begin(decoder, rows)
            going, banned = np.ones(len(rows), bool), self._rules.banned | self._rules.banned_first
            for _ in range(min(most, self._rules.room(decoder.length + ids.shape[1]))):
                uniforms = np.array([source.random(dtype=np.float32) for source in sources])
                ids = self._choose(decoder.feed(ids), sampling, banned, uniforms)
                banned, tokens = self._rules.banned, ids[:, 0].tolist()
                going &= [token not in ends for token in tokens]
                if not going.any():
                    break
                yield [token if goes else None for token, goes in zip(tokens, going, strict=True)]
        finally:
            decoder.reset()
            self._idle.append(decoder)

    def _begin(self, decoder: Decoder, rows: list[Array]) -> Array:
        """The tokens that the decoder is to take before it chooses any."""
        longest = max(map(len, rows))
        padding = np.array([longest - len(row) for row in rows])
        if self.encoder is None:
            decoder.pad(padding)
            return np.stack([np.pad(row, (count, 0), "edge") for row, count in zip(rows, padding, strict=True)])
        source = np.stack([np.pad(row, (0, n), "edge") if n else row for row, n in zip(rows, padding, strict=True)])
        mask = np.arange(longest) < longest - padding[:, None]
        decoder.attend_to(self.encoder, {"attention_mask": mask, self.encoder.inputs[0].name: source})
        ids = np.empty((len(rows), 0), np.int64)
        for allowed in self._rules.opening:
            if len(allowed) == 1:
                ids = np.column_stack([ids, np.full(len(rows), allowed[0])])
            else:
                ids = np.array(allowed)[decoder.download(decoder.feed(ids))[:, -1, allowed].argmax(1), None]
        return ids

    def _choose(self, logits: _native.Result, sampling: Sampling, banned: frozenset[int], uniforms: Array) -> Array:
        form = form_for(logits, self.engine.device, sampling, banned)
        if form not in self._samplers:
            self._samplers[form] = Sampler(form, **self._shared)
        return self._samplers[form].choose(logits, sampling, uniforms)


def _for_decoder(options: Mapping[str, Any]) -> dict[str, Any]:
    device = options.get("device") or ("cuda" if _native.gpu_count() > 0 else "cpu")
    return {"state": "auto", "precision": "tf32" if str(device).lower() == "cpu" else "fp16", **options}


def generate(
    model: str | os.PathLike[str] | Engine,
    prompt: Any,
    *,
    max_tokens: int = 256,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    seed: int | None = None,
    stop: Sequence[int] | None = None,
    chat: bool = True,
    **options: Any,
) -> Iterator[Any]:
    """Yields a model's answer as it is made: pieces of text for text, and tokens for token ids.

    model: a name on the Hugging Face hub or a folder, with ONNX files or a checkpoint. With token ids it may also be an
        engine with state, its file, or an ONNX file.
    prompt: text, a list of chat messages, token ids, or an encoder's features. A list of prompts is a batch, and each
        step then yields a list, in which a row that has ended has "" or None.
    max_tokens: the most to make. It also ends at a stop token, and at the last of the model's positions.
    temperature, top_k, top_p: with any of them it draws each token; by default it takes the likeliest.
    seed: makes those draws repeatable.
    stop: the tokens that end a row, in the place of the model's own.
    chat: whether text goes through the model's chat template, if it has one.
    options: as for `build`. The precision is fp16 on a GPU unless it is given.
    """
    return Generator(model, **options).generate(
        prompt,
        max_tokens=max_tokens,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        seed=seed,
        stop=stop,
        chat=chat,
    )
