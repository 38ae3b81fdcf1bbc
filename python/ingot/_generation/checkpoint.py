"""Exports a checkpoint of `transformers` to ONNX, once."""

import hashlib
import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ingot import _native
from ingot._engine import build
from ingot._generation.decoder import Decoder
from ingot._generation.files import Files
from ingot._generation.needs import need
from ingot._native import Error

_PARTS = ("key", "value")


def exported(files: Files, cache: Path) -> Files:
    """The folder with model.onnx and, for an encoder-decoder, encoder_model.onnx."""
    # A folder of the hub's is named after its commit. Any other is known by its files.
    stamps = [] if files.repository else sorted(_stamp(path) for path in files.folder.iterdir() if path.is_file())
    key = hashlib.sha256(repr((str(files.folder.resolve()), stamps, Path(__file__).read_bytes())).encode())
    folder = cache / "exports" / key.hexdigest()[:32]
    if not folder.is_dir():
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
                (draft := Path(temporary, "model")).mkdir()
                _export(files, draft)
                os.rename(draft, folder)
        except OSError as error:
            if not folder.is_dir():  # which another process may have made meanwhile
                raise Error(f"cannot keep the export of '{files.name}' in '{folder.parent}': {error}") from error
    return Files(str(folder))


def _stamp(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return path.name, status.st_size, status.st_mtime_ns


def _export(files: Files, folder: Path) -> None:
    torch, transformers = need("torch", "checkpoints"), need("transformers", "checkpoints")
    source = files.repository or str(files.folder)
    options = {"revision": files.revision, "trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(source, **options)
        hears = type(config) in transformers.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING
        task = "SpeechSeq2Seq" if hears else "Seq2SeqLM" if config.is_encoder_decoder else "CausalLM"
        kind = getattr(transformers, f"AutoModelFor{task}")
        net = kind.from_pretrained(source, dtype=torch.float32, attn_implementation="eager", **options).eval()
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the tracing exporter is deprecated, and much the quicker
            (_export_pair if config.is_encoder_decoder else _export_decoder)(net, folder)
            _compare(net, folder)
    except Error:
        raise
    except Exception as error:  # PyTorch and transformers have many kinds
        raise Error(f"'{files.name}' has no ONNX decoder, and its checkpoint cannot be exported: {error}") from error


def _write(
    net: Any, call: Callable[..., list[Any]], inputs: dict[str, tuple[Any, str]], outputs: list[str], path: Path
) -> None:
    """Each input has an example and its dimensions' names, with a dot for one that is fixed."""
    import torch

    class Traced(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.net = net

        def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return tuple(call(dict(zip(inputs, tensors, strict=True))))

    axes = {name: {k: n for k, n in enumerate(dims.split()) if n != "."} for name, (_, dims) in inputs.items()}
    path.parent.mkdir(exist_ok=True)
    examples = tuple(example for example, _ in inputs.values())
    # A Path is refused for a model over 2 GB.
    torch.onnx.export(
        Traced().eval(),
        examples,
        str(path),
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes=axes,
        dynamo=False,
    )


def _tensors(cache: Any) -> list[Any]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def _names(cache: Any, side: str = "") -> list[str]:
    return [f"{k}.{side}{part}" for k in range(len(cache.layers)) for part in _PARTS]


def _past_inputs(cache: Any, side: str, length: str) -> dict[str, tuple[Any, str]]:
    pairs = zip(_names(cache, side), _tensors(cache), strict=True)
    return {f"past_key_values.{name}": (tensor, f"batch . {length} .") for name, tensor in pairs}


def _cache_of(given: dict[str, Any], names: list[str]) -> Any:
    """Every layer keeps all of its past. Where one has a window, the mask applies that."""
    import transformers

    cache: Any = transformers.DynamicCache()
    for k in range(len(names) // 2):
        keys, values = (given[f"past_key_values.{name}"] for name in names[2 * k : 2 * k + 2])
        cache.update(keys[:, :, :0], values[:, :, :0], k)
        cache.layers[k].keys, cache.layers[k].values = keys, values
    return cache


def _export_decoder(net: Any, folder: Path) -> None:
    import torch
    import transformers

    ids = torch.ones(2, 3, dtype=torch.long)
    past = net(input_ids=ids.repeat(1, 2), past_key_values=transformers.DynamicCache(), use_cache=True).past_key_values
    names = _names(past)
    inputs = {
        "input_ids": (ids, "batch sequence"),
        "attention_mask": (ids.repeat(1, 3), "batch total_sequence"),
        "position_ids": (ids.cumsum(1) + 5, "batch sequence"),
    }

    def step(given: dict[str, Any]) -> list[Any]:
        cache = _cache_of(given, names)
        result = net(**{name: given[name] for name in inputs}, past_key_values=cache, use_cache=True, logits_to_keep=1)
        return [result.logits, *_tensors(cache)]

    outputs = ["logits", *(f"present.{name}" for name in names)]
    _write(net, step, inputs | _past_inputs(past, "", "past_sequence"), outputs, folder / "model.onnx")


def _source(net: Any, batch: int, length: int) -> dict[str, tuple[Any, str]]:
    """The encoder's inputs."""
    import torch

    generator = torch.Generator().manual_seed(0)
    if net.main_input_name == "input_features":
        shape = (batch, net.config.num_mel_bins, 2 * net.config.max_source_positions)
        return {"input_features": (torch.randn(shape, generator=generator), "batch . .")}
    ids = torch.randint(net.config.vocab_size, (batch, length), generator=generator)
    return {"input_ids": (ids, "batch source"), "attention_mask": (torch.ones_like(ids), "batch source")}


def _export_pair(net: Any, folder: Path) -> None:
    """The encoder gives the keys and values of cross-attention, and the decoder keeps them as a state that stays."""
    import torch
    import transformers

    def encode(given: dict[str, Any]) -> Any:
        cache = transformers.EncoderDecoderCache(transformers.DynamicCache(), transformers.DynamicCache())
        start = torch.ones_like(given[net.main_input_name].flatten(1)[:, :1], dtype=torch.long).repeat(1, 6)
        return net(**given, decoder_input_ids=start, past_key_values=cache, use_cache=True)

    source = _source(net, 2, 7)
    first = encode({name: example for name, (example, _) in source.items()})
    own, cross = first.past_key_values.self_attention_cache, first.past_key_values.cross_attention_cache
    own_names, cross_names = _names(own, "decoder."), _names(cross, "encoder.")
    _write(
        net,
        lambda given: _tensors(encode(given).past_key_values.cross_attention_cache),
        source,
        [f"present.{name}" for name in cross_names],
        folder / "onnx" / "encoder_model.onnx",  # apart, since the data files of large models have the same names
    )

    inputs = {"input_ids": (torch.ones(2, 3, dtype=torch.long), "batch sequence")}
    if "attention_mask" in source:
        inputs["encoder_attention_mask"] = source["attention_mask"]
    inputs |= _past_inputs(own, "decoder.", "past_sequence")
    inputs |= _past_inputs(cross, "encoder.", "source" if "attention_mask" in source else ".")

    def step(given: dict[str, Any]) -> list[Any]:
        caches = _cache_of(given, own_names), _cache_of(given, cross_names)
        keys = caches[1].layers[0].keys
        unread = keys.new_zeros(keys.shape[0], keys.shape[2], first.encoder_last_hidden_state.shape[2])
        result = net(
            encoder_outputs=(unread,),
            attention_mask=given.get("encoder_attention_mask"),
            decoder_input_ids=given["input_ids"],
            past_key_values=transformers.EncoderDecoderCache(*caches),
            use_cache=True,
        )
        return [result.logits, *_tensors(caches[0]), *(tensor.clone() for tensor in _tensors(caches[1]))]

    outputs = ["logits", *(f"present.{name}" for name in own_names + cross_names)]
    _write(net, step, inputs, outputs, folder / "model.onnx")


def _compare(net: Any, folder: Path) -> None:
    """A trace keeps only the branches that its example took, so the export is tried at other shapes."""
    import torch

    ids = torch.randint(net.config.get_text_config().vocab_size, (1, 5), generator=torch.Generator().manual_seed(0))
    decoder = Decoder(build(folder / "model.onnx", device="cpu", state="auto"))
    if net.config.is_encoder_decoder:
        source = {name: example for name, (example, _) in _source(net, 1, 4).items()}
        want = net(**source, decoder_input_ids=ids).logits
        encoder = build(folder / "onnx" / "encoder_model.onnx", device="cpu")
        decoder.attend_to(encoder, {name: tensor.numpy() for name, tensor in source.items()})
    else:
        want = net(input_ids=ids).logits
    for begin, end in ((0, 4), (4, 5)):
        logits: _native.Result = decoder.feed(ids[:, begin:end].numpy())
        expected = want[0, end - 1].numpy()
        error = np.linalg.norm(decoder.download(logits)[0, -1] - expected) / np.linalg.norm(expected)
        if not error < 1e-3:
            raise Error(f"the checkpoint's export differs from it by {error:.2g}; export it with another tool")
