"""Ten more architectures of the modern families, at odd sizes. They show how far the kernels carry over.

Weights are seeded, nothing is downloaded. They need transformers, diffusers and timm.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn

from modern import Call, modern
from workload import Shape, images

WORDS = 8000


def words(shape: Shape) -> dict[str, Tensor]:
    return {"ids": torch.randint(WORDS, shape)}


def conditioned(**shapes: Shape) -> Callable[[Shape], dict[str, Tensor]]:
    """A denoising step's latent and time, and further inputs of these shapes for each image."""

    def inputs(shape: Shape) -> dict[str, Tensor]:
        conditions = {name: torch.randn(shape[0], *rest) for name, rest in shapes.items()}
        return {"latent": torch.randn(shape), "time": torch.full(shape[:1], 500.0)} | conditions

    return inputs


def hidden_states(net: nn.Module) -> nn.Module:
    return Call(net, lambda net, x: net(x).last_hidden_state)


def from_timm(name: str) -> Callable[[], nn.Module]:
    def network() -> nn.Module:
        import timm

        return Call(timm.create_model(name, num_classes=0), lambda net, x: net.forward_features(x))

    return network


def deberta() -> nn.Module:
    from transformers import DebertaV2Config, DebertaV2Model

    config = DebertaV2Config(  # type: ignore[call-arg]  # the model reads options that its config does not declare
        vocab_size=WORDS, hidden_size=768, num_hidden_layers=6, num_attention_heads=12, intermediate_size=3072,
        relative_attention=True, position_buckets=256, pos_att_type=["p2c", "c2p"], share_att_key=True,
        norm_rel_ebd="layer_norm", position_biased_input=False,
    )  # fmt: skip
    return hidden_states(DebertaV2Model(config))


def gemma() -> nn.Module:
    from transformers import Gemma3TextConfig, Gemma3TextModel

    config = Gemma3TextConfig(
        vocab_size=WORDS, hidden_size=1152, intermediate_size=6912, num_hidden_layers=6, num_attention_heads=4,
        num_key_value_heads=1, head_dim=256, sliding_window=512, use_cache=False,
    )  # fmt: skip
    return hidden_states(Gemma3TextModel(config))


def siglip() -> nn.Module:
    from transformers import SiglipVisionConfig, SiglipVisionModel

    config = SiglipVisionConfig(
        hidden_size=1152, intermediate_size=4304, num_hidden_layers=6, num_attention_heads=16, image_size=378,
        patch_size=14,
    )  # fmt: skip
    return hidden_states(SiglipVisionModel(config))


def segformer() -> nn.Module:
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    config = SegformerConfig(hidden_sizes=[64, 128, 320, 512])
    config.num_labels = 19
    return Call(SegformerForSemanticSegmentation(config), lambda net, x: net(x).logits)


def conformer() -> nn.Module:
    from transformers import Wav2Vec2BertConfig, Wav2Vec2BertModel

    return hidden_states(Wav2Vec2BertModel(Wav2Vec2BertConfig(num_hidden_layers=4)))


def audio_decoder() -> nn.Module:
    from transformers import DacConfig, DacModel

    net = DacModel(DacConfig(decoder_hidden_size=1024)).decoder
    for module in net.modules():
        if isinstance(module, nn.Conv1d | nn.ConvTranspose1d):
            module.reset_parameters()
    return Call(net, lambda net, x: net(x))


def sd3_blocks() -> nn.Module:
    from diffusers import SD3Transformer2DModel

    def step(net: nn.Module, x: Tensor, time: Tensor, text: Tensor, pooled: Tensor) -> Tensor:
        noise: Tensor = net(x, text, pooled, time, return_dict=False)[0]
        return noise

    net = SD3Transformer2DModel(num_layers=3, num_attention_heads=24, caption_projection_dim=1536, qk_norm="rms_norm")
    return Call(net, step)


def pixart() -> nn.Module:
    from diffusers import PixArtTransformer2DModel

    def step(net: nn.Module, x: Tensor, time: Tensor, text: Tensor) -> Tensor:
        noise: Tensor = net(x, text, time, {"resolution": None, "aspect_ratio": None}, return_dict=False)[0]
        return noise

    return Call(PixArtTransformer2DModel(num_layers=6, sample_size=64, caption_channels=4096), step)


ASSORTED = {
    "eva02": modern(from_timm("eva02_base_patch14_224"), images, (5, 3, 224, 224)),
    "maxvit": modern(from_timm("maxvit_tiny_rw_224"), images, (7, 3, 224, 224), dynamo=True),
    "deberta": modern(deberta, words, (6, 347)),
    "gemma": modern(gemma, words, (1, 1111), dynamo=True),
    "siglip": modern(siglip, images, (3, 3, 378, 378), dynamo=True),
    "segformer": modern(segformer, images, (1, 3, 544, 736)),
    "conformer": modern(conformer, images, (3, 433, 160)),
    "audio_decoder": modern(audio_decoder, images, (1, 1024, 431)),
    "sd3_blocks": modern(sd3_blocks, conditioned(text=(333, 4096), pooled=(2048,)), (2, 16, 88, 72), dynamo=True),
    "pixart": modern(pixart, conditioned(text=(120, 4096)), (2, 4, 72, 56)),
}
