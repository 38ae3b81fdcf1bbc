"""What a model's settings say of the tokens that it may take and make."""

import sys
from typing import Any

from ingot._generation.files import Files
from ingot._native import Error


def _tokens(value: Any) -> frozenset[int]:
    return frozenset([value] if isinstance(value, int) else value or ())


def _opening(settings: dict[str, Any]) -> list[list[int]]:
    """Whisper then names the language that it hears, and is told to transcribe it without times."""
    start = settings.get("decoder_start_token_id", settings.get("bos_token_id"))
    if start is None:
        raise Error("expected a decoder_start_token_id among the settings of an encoder-decoder, found none")
    opening = [[start]]
    if settings.get("is_multilingual") and "lang_to_id" in settings:
        opening += [list(settings["lang_to_id"].values()), [settings["task_to_id"]["transcribe"]]]
    return opening + [[settings[key]] for key in ("forced_bos_token_id", "no_timestamps_token_id") if key in settings]


class Rules:
    def __init__(self, files: Files | None, has_encoder: bool) -> None:
        config = files.settings("config.json") if files else {}
        own = files.settings("generation_config.json") if files else {}
        parts = (config, config.get("text_config") or {}, own)
        settings = {key: value for part in parts for key, value in part.items() if value is not None}
        self.ends = set(_tokens(settings.get("eos_token_id")))
        self.banned = _tokens(settings.get("suppress_tokens"))
        self.banned_first = _tokens(settings.get("begin_suppress_tokens"))
        # For each of an encoder-decoder's first tokens, those that it may be.
        self.opening = _opening(settings) if has_encoder else []
        # T5 states n_positions, though its positions are relative.
        keys = ("max_target_positions", "max_position_embeddings", *(() if has_encoder else ("n_positions",)))
        self.positions: int = next((settings[key] for key in keys if key in settings), sys.maxsize)

    def check(self, lengths: list[int]) -> None:
        if max(lengths, default=0) > self.positions:
            raise Error(
                f"expected a prompt that fits the model's {self.positions} positions, found {max(lengths)} tokens"
            )

    def room(self, length: int) -> int:
        """How many tokens can follow so many. The last needs no position, since it is not fed."""
        return self.positions - length + 1
