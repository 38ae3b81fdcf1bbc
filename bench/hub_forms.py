"""The usual forms of all-MiniLM-L6-v2. Those that the hub may lack are made with ONNX Runtime's own tools."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import onnx

from hub_models import MINILM, MODELS, HubModel, published

Change = Callable[[onnx.ModelProto], onnx.ModelProto]


def halved(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    half: onnx.ModelProto = convert_float_to_float16(model, keep_io_types=True)
    return half


def in_4_bits(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
    quantizer.process()
    narrow: onnx.ModelProto = quantizer.model.model
    return narrow


def in_bnb4(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    quantizer = MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, 64)
    quantizer.process()
    narrow: onnx.ModelProto = quantizer.model.model
    return narrow


def optimized(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.transformers.optimizer import optimize_by_fusion

    fused: onnx.ModelProto = optimize_by_fusion(model, "bert", num_heads=12, hidden_size=384).model
    return fused


def changed(changes: list[Change], path: Path) -> Path:
    model = onnx.load(MODELS["minilm"].fetch(path))
    for change in changes:
        model = change(model)
    onnx.save(model, path)
    return path


def in_8_bits(weights: str, path: Path) -> Path:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    quantize_dynamic(onnx.load(MODELS["minilm"].fetch(path)), path, weight_type=QuantType[weights], per_channel=True)
    return path


def form(fetch: Callable[[Path], Path], tolerance: float = 1e-4) -> HubModel:
    return replace(MODELS["minilm"], fetch=fetch, tolerance=tolerance)


FORMS = {
    "minilm_fp16": form(partial(changed, [halved]), 5e-3),
    "minilm_q4": form(partial(changed, [in_4_bits])),
    "minilm_q4f16": form(partial(changed, [in_4_bits, halved]), 5e-3),
    "minilm_bnb4": form(partial(changed, [in_bnb4])),
    "minilm_optimized": form(partial(changed, [optimized])),
}
# Their roundings flip with the order of a sum. So their error is their distance from the fp32 file's results, as a
# multiple of ONNX Runtime's.
EIGHT_BIT_FORMS = {
    "minilm_quantized": form(published(MINILM, "onnx/model_quantized.onnx"), 1.2),
    "minilm_int8": form(partial(in_8_bits, "QInt8"), 1.2),
    "minilm_uint8": form(partial(in_8_bits, "QUInt8"), 1.2),
}
