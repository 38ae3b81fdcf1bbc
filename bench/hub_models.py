"""Popular models of the Hugging Face hub: how to get each as an ONNX file, and inputs of changing shapes for it."""

from __future__ import annotations

import json
import statistics
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from huggingface_hub import hf_hub_download

Array = npt.NDArray[Any]
Feed = dict[str, Array]


def distance(got: Array, want: Array) -> float:
    if got.shape != want.shape:
        return float("inf")
    return float(np.linalg.norm(got.astype(np.float64) - want) / np.linalg.norm(want.astype(np.float64)))


def decibels_apart(got: Array, want: Array) -> float:
    """The mean difference between the levels of two sounds, by band and frame."""

    def levels(sound: Array) -> Array:
        frames = np.lib.stride_tricks.sliding_window_view(sound.ravel(), 1024)[::512] * np.hanning(1024)
        power = np.abs(np.fft.rfft(frames)[:, 1:]) ** 2
        bands: Array = power.reshape(len(frames), 32, -1).mean(-1)
        return 10 * np.log10(bands + 1e-6 * bands.mean())  # type: ignore[no-any-return]

    return float(np.abs(levels(got) - levels(want)).mean()) if got.shape == want.shape else float("inf")


@dataclass(frozen=True)
class HubModel:
    kind: str
    fetch: Callable[[Path], Path]  # may write to the path that it is given
    feeds: Callable[[], Iterator[Feed]]  # the first warms a runtime up, and is not timed
    error: Callable[[Array, Array], float] = distance
    tolerance: float = 1e-4
    pooled: Callable[[Iterable[float]], float] = max  # the errors of the runs


def published(repository: str, file: str) -> Callable[[Path], Path]:
    return lambda _: Path(hf_hub_download(repository, file))


def exported(task: str, repository: str, feeds: Callable[[], Iterator[Feed]], kind: str, **axes: str) -> HubModel:
    """`axes` names each input's dimensions, with a dot for one that is fixed."""

    def fetch(path: Path) -> Path:
        import torch
        import transformers

        class FirstOutput(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.net = getattr(transformers, task).from_pretrained(repository).eval()
                self.net.config.use_cache = False

            def forward(self, *inputs: torch.Tensor) -> Any:
                return self.net(**dict(zip(axes, inputs, strict=True)))[0]

        dynamic = {name: {k: n for k, n in enumerate(names.split()) if n != "."} for name, names in axes.items()}
        example = tuple(torch.from_numpy(next(feeds())[name]) for name in axes)
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the tracing exporter is deprecated, and what most files came from
            torch.onnx.export(
                FirstOutput().eval(), example, path, input_names=list(axes), dynamic_axes=dynamic, dynamo=False
            )
        return path

    return HubModel(kind, fetch, feeds)


def sentences(count: int, *names: str) -> Callable[[], Iterator[Feed]]:
    """Padded batches, no two of one shape."""

    def feeds() -> Iterator[Feed]:
        rng = np.random.default_rng(0)
        for batch, length in [(2, 8), *((1 + k % 4, 9 + 37 * k % 120) for k in range(count))]:
            mask = np.arange(length) < np.r_[length, rng.integers(length // 2, length + 1, batch - 1)][:, None]
            ids = rng.integers(1000, 20000, (batch, length)) * mask
            known = {"attention_mask": mask * 1, "token_type_ids": 0 * ids, "decoder_input_ids": ids[:, : length // 2]}
            yield {"input_ids": ids} | {name: known[name] for name in names}

    return feeds


def normals(name: str, *shapes: tuple[int, ...]) -> Callable[[], Iterator[Feed]]:
    return lambda: ({name: np.random.default_rng(shape).standard_normal(shape, np.float32)} for shape in shapes)


def dictations() -> Iterator[Feed]:
    for length, feed in zip((3, 4, 20, 60), normals("input_features", *[(1, 80, 3000)] * 4)(), strict=True):
        ids = np.random.default_rng(length).integers(1000, 20000, (1, length))
        yield feed | {"decoder_input_ids": ids, "decoder_attention_mask": np.ones_like(ids)}


PHONEMES = (
    "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ, ænd ðɛn ɪt ɹˈʌnz ɐwˈeɪ ˌɪntʊ ðə fˈɔːɹɪst wˌɛɹ nˈoʊwˈʌn "  # noqa: RUF001
    "kæn fˈaɪnd ɪt ɐɡˈɛn bᵻfˌɔːɹ ðə wˈɪntɚ kˈʌmz"  # noqa: RUF001
)
SENTENCES = [PHONEMES[:length] + "." for length in (15, 23, 52, 91, len(PHONEMES))]
PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"


def table_of(repository: str, file: str) -> Any:
    return json.loads(Path(hf_hub_download(repository, file)).read_bytes())


def piper_sentences() -> Iterator[Feed]:
    """With the noise scaled by 0, so that runtimes can be compared."""
    numbers = table_of(PIPER[0], PIPER[1] + ".json")["phoneme_id_map"]
    for sentence in SENTENCES:
        ids = [number for phoneme in "_".join(f"^{sentence}$") for number in numbers[phoneme]]
        yield {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": np.array([0, 1, 0], "f4")}


def kokoro_sentences() -> Iterator[Feed]:
    """In a seeded voice."""
    numbers = table_of(KOKORO, "tokenizer.json")["model"]["vocab"]
    style = 0.1 * np.random.default_rng(0).standard_normal((1, 256), np.float32)
    for sentence in SENTENCES:
        ids = [0, *(numbers[phoneme] for phoneme in sentence), 0]
        yield {"input_ids": np.array([ids]), "style": style, "speed": np.ones(1, np.float32)}


def text_model(task: str, repository: str, kind: str) -> HubModel:
    axes = {"input_ids": "batch length", "attention_mask": "batch length"}
    return exported(task, repository, sentences(8, "attention_mask"), kind, **axes)


def image_model(task: str, repository: str, kind: str, axes: str, *shapes: tuple[int, ...]) -> HubModel:
    return exported(task, repository, normals("pixel_values", *shapes), kind, pixel_values=axes)


BATCHES = [(batch, 3, 224, 224) for batch in (2, 1, 3, 4)]
SIZES = [(1, 3, *size) for size in ((224, 252), (308, 420), (476, 350), (392, 518))]
MINILM = "Xenova/all-MiniLM-L6-v2"
MODELS = {
    "minilm": HubModel(
        "sentence embeddings", published(MINILM, "onnx/model.onnx"), sentences(40, "attention_mask", "token_type_ids")
    ),
    "piper": HubModel("speech synthesis", published(*PIPER), piper_sentences, tolerance=1e-3),
    "kokoro": HubModel(
        "speech synthesis",
        published(KOKORO, "onnx/model.onnx"),
        kokoro_sentences,
        decibels_apart,
        2.5,
        statistics.fmean,
    ),
    "mpnet": text_model("AutoModel", "sentence-transformers/all-mpnet-base-v2", "sentence embeddings"),
    "reranker": text_model("AutoModelForSequenceClassification", "cross-encoder/ms-marco-MiniLM-L6-v2", "reranking"),
    "sentiment": text_model(
        "AutoModelForSequenceClassification",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "text classification",
    ),
    "ner": text_model("AutoModelForTokenClassification", "dslim/bert-base-NER", "named entities"),
    "distilgpt2": text_model("AutoModelForCausalLM", "distilbert/distilgpt2", "language model"),
    "t5": exported(
        "AutoModelForSeq2SeqLM",
        "google/flan-t5-small",
        sentences(8, "attention_mask", "decoder_input_ids"),
        "encoder and decoder",
        input_ids="batch length",
        attention_mask="batch length",
        decoder_input_ids="batch answer",
    ),
    "resnet": image_model("AutoModelForImageClassification", "microsoft/resnet-50", "images", "batch", *BATCHES),
    "vit": image_model("AutoModelForImageClassification", "google/vit-base-patch16-224", "images", "batch", *BATCHES),
    "dinov2": image_model("AutoModel", "facebook/dinov2-small", "image features", "batch . height width", *SIZES),
    "detr": image_model(
        "AutoModelForObjectDetection", "facebook/detr-resnet-50", "detection", "batch . height width", *SIZES
    ),
    "whisper": exported(
        "AutoModelForSpeechSeq2Seq",
        "openai/whisper-tiny",
        dictations,
        "speech recognition",
        input_features="batch",
        decoder_input_ids="batch length",
        decoder_attention_mask="batch length",
    ),
    "wav2vec2": exported(
        "AutoModelForCTC",
        "facebook/wav2vec2-base-960h",
        normals("input_values", (1, 8000), (1, 16000), (2, 23456), (1, 80000)),
        "speech recognition",
        input_values="batch samples",
    ),
}
