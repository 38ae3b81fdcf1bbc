"""The modern workloads: what people deploy today. Weights are seeded, nothing is downloaded.

Beside torch they need transformers, and diffusers for sd_unet, vae_decoder and flux_blocks.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from workload import Shape, Workload, images, pixels


class Call(nn.Module):
    """A library's network behind a plain tensors-in, tensors-out signature."""

    def __init__(self, net: nn.Module, call: Callable[..., object]) -> None:
        super().__init__()
        self.net, self.call = net, call

    def forward(self, *args: Tensor) -> object:
        return self.call(self.net, *args)


def unit(a: int, b: int, kernel: int = 1, stride: int | tuple[int, int] = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(a, b, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(b), nn.SiLU())


class SplitStage(nn.Module):
    def __init__(self, a: int, b: int, depth: int, shortcut: bool) -> None:
        super().__init__()
        half, self.shortcut = b // 2, shortcut
        self.enter, self.leave = unit(a, b), unit((2 + depth) * half, b)
        self.blocks = nn.ModuleList(nn.Sequential(unit(half, half, 3), unit(half, half, 3)) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]) if self.shortcut else block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class Yolo(nn.Module):
    """A one-stage detector of YOLOv8s's shape, up to its box distances and class scores."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = unit(3, 32, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(unit(w // 2, w, 3, 2), SplitStage(w, w, depth, True))
            for w, depth in ((64, 1), (128, 2), (256, 2), (512, 1))
        )
        self.squeeze, self.gather = unit(512, 256), unit(1024, 512)
        self.neck = nn.ModuleList(
            SplitStage(a, b, 1, False) for a, b in ((768, 256), (384, 128), (384, 256), (768, 512))
        )
        self.down = nn.ModuleList(unit(w, w, 3, 2) for w in (128, 256))

        def heads(width: int, outputs: int) -> nn.ModuleList:
            return nn.ModuleList(
                nn.Sequential(unit(w, width, 3), unit(width, width, 3), nn.Conv2d(width, outputs, 1))
                for w in (128, 256, 512)
            )

        self.boxes, self.classes = heads(64, 64), heads(128, 80)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        levels = [self.stem(x)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        pools = [self.squeeze(levels[4])]
        for _ in range(3):
            pools.append(F.max_pool2d(pools[-1], 5, 1, 2))
        coarse = self.gather(torch.cat(pools, 1))
        middle = self.neck[0](torch.cat([F.interpolate(coarse, scale_factor=2.0), levels[3]], 1))
        fine = self.neck[1](torch.cat([F.interpolate(middle, scale_factor=2.0), levels[2]], 1))
        middle = self.neck[2](torch.cat([self.down[0](fine), middle], 1))
        coarse = self.neck[3](torch.cat([self.down[1](middle), coarse], 1))
        maps = (fine, middle, coarse)
        bins = (
            torch.cat([head(m).flatten(2) for head, m in zip(self.boxes, maps, strict=True)], 2)
            .unflatten(1, (4, 16))
            .softmax(2)
        )
        scores = torch.cat([head(m).flatten(2) for head, m in zip(self.classes, maps, strict=True)], 2).sigmoid()
        return (bins * torch.arange(16, device=x.device, dtype=x.dtype)[:, None]).sum(2), scores


class DenseBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(64 + 32 * k, 32 if k < 4 else 64, 3, padding=1) for k in range(5))

    def forward(self, x: Tensor) -> Tensor:
        seen = [x]
        for conv in list(self.convs)[:4]:
            seen.append(F.leaky_relu(conv(torch.cat(seen, 1)), 0.2))
        return x + 0.2 * self.convs[4](torch.cat(seen, 1))


class Upscaler(nn.Module):
    """A 4x upscaler of Real-ESRGAN's shape, with the six groups of its small model."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.last = nn.Conv2d(3, 64, 3, padding=1), nn.Conv2d(64, 3, 3, padding=1)
        self.groups = nn.ModuleList(nn.Sequential(DenseBlock(), DenseBlock(), DenseBlock()) for _ in range(6))
        self.tail = nn.ModuleList(nn.Conv2d(64, 64, 3, padding=1) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        x = start = self.first(x)
        for group in self.groups:
            x = x + 0.2 * group(x)
        x = start + self.tail[0](x)
        for conv in list(self.tail)[1:3]:
            x = F.leaky_relu(conv(F.interpolate(x, scale_factor=2.0)), 0.2)
        return self.last(F.leaky_relu(self.tail[3](x), 0.2))


class RmsNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


class Decoder(nn.Module):
    """A language model of Qwen2.5-0.5B's shape, as exported: past keys and values in, present ones out."""

    DEPTH, WIDTH, HEADS, GROUPS, HEAD, INNER, WORDS = 24, 896, 14, 2, 64, 4864, 151936

    def __init__(self) -> None:
        super().__init__()
        width, shared = self.WIDTH, self.GROUPS * self.HEAD
        self.words, self.norm = nn.Embedding(self.WORDS, width), RmsNorm(width)
        nn.init.normal_(self.words.weight, std=0.02)
        self.layers = nn.ModuleList(
            nn.ModuleDict(
                {"q": nn.Linear(width, width), "k": nn.Linear(width, shared), "v": nn.Linear(width, shared)}
                | {"o": nn.Linear(width, width, bias=False), "down": nn.Linear(self.INNER, width, bias=False)}
                | {name: nn.Linear(width, self.INNER, bias=False) for name in ("gate", "up")}
                | {"norm1": RmsNorm(width), "norm2": RmsNorm(width)}
            )
            for _ in range(self.DEPTH)
        )

    def forward(self, ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        """With no past, a whole prompt under a causal mask; with one, a single new token."""
        x, (batch, length), present = self.words(ids), ids.shape, []
        places = torch.arange(length, device=ids.device) + (past[0].shape[2] if past else 0)
        angles = (places[:, None] * 1e6 ** (-torch.arange(0, self.HEAD, 2, device=ids.device) / self.HEAD)).repeat(1, 2)
        cos, sin, half = angles.cos().to(x.dtype), angles.sin().to(x.dtype), self.HEAD // 2
        for n, layer in enumerate(self.layers):
            assert isinstance(layer, nn.ModuleDict)
            y = layer["norm1"](x)
            q, k, v = (layer[name](y).view(batch, length, -1, self.HEAD).transpose(1, 2) for name in "qkv")
            q, k = (t * cos + torch.cat([-t[..., half:], t[..., :half]], -1) * sin for t in (q, k))
            if past:
                k, v = torch.cat([past[2 * n], k], 2), torch.cat([past[2 * n + 1], v], 2)
            present += [k, v]
            k, v = (t[:, :, None].expand(-1, -1, self.HEADS // self.GROUPS, -1, -1).flatten(1, 2) for t in (k, v))
            # `not past` would break torch.compile's graph.
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=len(past) == 0)
            x = x + layer["o"](mixed.transpose(1, 2).flatten(2))
            y = layer["norm2"](x)
            x = x + layer["down"](F.silu(layer["gate"](y)) * layer["up"](y))
        return F.linear(self.norm(x[:, -1]), self.words.weight), *present


def prompt(shape: Shape) -> dict[str, Tensor]:
    return {"ids": torch.randint(Decoder.WORDS, shape)}


def next_token(shape: Shape) -> dict[str, Tensor]:
    """The shape is (batch, tokens so far)."""
    cache = (shape[0], Decoder.GROUPS, shape[1], Decoder.HEAD)
    past = {
        f"past_key_values.{n}.{part}": 0.6 * torch.randn(cache)
        for n in range(Decoder.DEPTH)
        for part in ("key", "value")
    }
    return prompt((shape[0], 1)) | past


def whisper_encoder() -> nn.Module:
    from transformers import WhisperConfig, WhisperModel

    config = WhisperConfig(
        d_model=768, encoder_layers=12, encoder_attention_heads=12, encoder_ffn_dim=3072, decoder_layers=1
    )
    return Call(WhisperModel(config).encoder, lambda net, x: net(x).last_hidden_state)


def dinov2() -> nn.Module:
    from transformers import Dinov2Config, Dinov2Model

    return Call(Dinov2Model(Dinov2Config(image_size=518)), lambda net, x: net(x).last_hidden_state)


def sam_encoder() -> nn.Module:
    from transformers import SamVisionConfig, SamVisionModel

    net = SamVisionModel(SamVisionConfig(initializer_range=0.02))
    for name, weight in net.named_parameters():
        if "pos" in name:
            nn.init.normal_(weight, std=0.02)
    return Call(net, lambda net, x: net(x).last_hidden_state)


def rtdetr() -> nn.Module:
    from transformers import RTDetrConfig, RTDetrForObjectDetection

    def best_scores(net: nn.Module, x: Tensor) -> Tensor:
        """Sorted, since rounding reorders the queries."""
        return net(x).logits.flatten(1).topk(300).values

    config = RTDetrConfig(freeze_backbone_batch_norms=False)
    config.num_labels = 80
    return Call(RTDetrForObjectDetection(config), best_scores)


def vocoder() -> nn.Module:
    from transformers import SpeechT5HifiGan, SpeechT5HifiGanConfig

    return Call(SpeechT5HifiGan(SpeechT5HifiGanConfig(initializer_range=0.03)), lambda net, x: net(x))


def sd_unet() -> nn.Module:
    from diffusers import UNet2DConditionModel

    return Call(UNet2DConditionModel(cross_attention_dim=768), lambda net, x, t, text: net(x, t, text).sample)


def denoising_step(shape: Shape) -> dict[str, Tensor]:
    return {"latent": torch.randn(shape), "time": torch.full(shape[:1], 801.0), "text": torch.randn(shape[0], 77, 768)}


def vae_decoder() -> nn.Module:
    from diffusers.models.autoencoders.vae import Decoder as VaeDecoder

    return VaeDecoder(4, 3, ("UpDecoderBlock2D",) * 4, (128, 256, 512, 512))


def flux_blocks() -> nn.Module:
    """One double-stream and two single-stream blocks of FLUX.1's shape: 24 heads of 128."""
    from diffusers import FluxTransformer2DModel

    def step(net: nn.Module, x: Tensor, text: Tensor, pooled: Tensor, time: Tensor, places: Tensor) -> Tensor:
        return net(x, text, pooled, time, places[text.shape[1] :], places[: text.shape[1]], return_dict=False)[0]

    return Call(FluxTransformer2DModel(num_layers=1, num_single_layers=2), step)


def flux_step(shape: Shape) -> dict[str, Tensor]:
    inputs = {
        "latent": torch.randn(shape),
        "text": torch.randn(shape[0], 512, 4096),
        "pooled": torch.randn(shape[0], 768),
    }
    return inputs | {"time": torch.full(shape[:1], 0.75), "places": torch.randint(64, (512 + shape[1], 3)).float()}


class TextReader(nn.Module):
    """A CRNN line reader: convolutions, then two bidirectional LSTM layers."""

    def __init__(self) -> None:
        super().__init__()
        widths, strides = (3, 64, 128, 256, 256, 512), ((2, 2), (2, 2), (2, 1), (2, 1), (2, 1))
        self.convs = nn.Sequential(*(unit(a, b, 3, s) for a, b, s in zip(widths, widths[1:], strides, strict=False)))
        self.lstm, self.letters = nn.LSTM(512, 256, 2, bidirectional=True), nn.Linear(512, 97)

    def forward(self, x: Tensor) -> Tensor:
        return self.letters(self.lstm(self.convs(x)[:, :, 0].permute(2, 0, 1))[0])


def modern(
    network: Callable[[], nn.Module],
    inputs: Callable[[Shape], dict[str, Tensor]],
    shape: Shape,
    fp16_tolerance: float = 3e-3,
    dynamo: bool = False,
) -> Workload:
    """At one fixed shape."""
    tolerance = {"fp32": 2e-4, "tf32": max(fp16_tolerance, 1e-2), "fp16": fp16_tolerance, "bf16": 1e-1}
    return Workload(network, inputs, (shape,), tolerance=tolerance, dynamo=dynamo)


MODERN = {
    "yolo": modern(Yolo, pixels, (1, 3, 640, 640)),
    "yolo_16": modern(Yolo, pixels, (16, 3, 640, 640)),
    "rtdetr": modern(rtdetr, pixels, (1, 3, 640, 640), fp16_tolerance=2e-2),
    "upscaler": modern(Upscaler, pixels, (1, 3, 256, 256)),
    "vocoder": modern(vocoder, images, (1, 600, 80)),
    "text_reader": modern(TextReader, images, (16, 3, 32, 320)),
    "dinov2": modern(dinov2, images, (1, 3, 518, 518)),
    "whisper_encoder": modern(whisper_encoder, images, (8, 80, 3000)),
    "sam_encoder": modern(sam_encoder, images, (1, 3, 1024, 1024)),
    "sd_unet": modern(sd_unet, denoising_step, (2, 4, 64, 64)),
    "vae_decoder": modern(vae_decoder, images, (1, 4, 64, 64)),
    "flux_blocks": modern(flux_blocks, flux_step, (1, 4096, 64), dynamo=True),
    "llm_prefill": modern(Decoder, prompt, (1, 2048)),
    "llm_decode": modern(Decoder, next_token, (1, 1024)),
}
