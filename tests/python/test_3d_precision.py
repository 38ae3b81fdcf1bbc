"""The two 3D workloads against PyTorch: at their real sizes on a GPU, and at small ones on the CPU."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import ingot
from timing import tf32
from workload import as_tuple
from workloads import WORKLOADS

VOLUMES = {
    ("denoiser3d", "cpu"): [(8, 22, 22), (8, 32, 32), (24, 16, 16)],
    ("denoiser3d", "cuda"): [(40, 150, 150), (40, 200, 200), (300, 100, 100)],
    ("nnunet", "cpu"): [(32, 64, 32)],
    ("nnunet", "cuda"): [(96, 256, 96)],
}


def prepare(name, device, folder):
    workload = dataclasses.replace(WORKLOADS[name], shapes=tuple((1, 1, *size) for size in VOLUMES[name, device]))
    net, path = workload.build(), folder / "model.onnx"
    workload.export(net, path)
    sample, *inputs = (workload.inputs(shape)["input"] for shape in (workload.shapes[0], *workload.shapes))
    with torch.no_grad(), tf32(convolutions=False, matmuls=False):
        cases = [(x.numpy(), [y.cpu().numpy() for y in as_tuple(net.to(device)(x.to(device)))]) for x in inputs]

    def build(precision, **options):
        return ingot.build(path, device=device, precision=precision, shapes=workload.profile(), **options)

    def errors(engine):
        return [
            np.linalg.norm(got - want) / np.linalg.norm(want)
            for x, wants in cases
            for got, want in zip(engine.run({"input": x}).values(), wants, strict=True)
        ]

    return SimpleNamespace(build=build, errors=errors, sample=sample.numpy())


@pytest.fixture(scope="module")
def denoiser(device, tmp_path_factory):
    return prepare("denoiser3d", device, tmp_path_factory.mktemp("denoiser"))


@pytest.fixture(scope="module")
def nnunet(device, tmp_path_factory):
    return prepare("nnunet", device, tmp_path_factory.mktemp("nnunet"))


def test_both_are_right_in_fp32(denoiser, nnunet):
    for workload in (denoiser, nnunet):
        assert np.max(workload.errors(workload.build("fp32", effort=0))) <= 2e-4


def test_nnunet_is_right_in_fp16_on_all_six_outputs(nnunet):
    errors = nnunet.errors(nnunet.build("fp16", samples=[{"input": nnunet.sample}]))
    assert len(errors) == 6
    assert np.max(errors) <= 1e-2


@pytest.mark.parametrize("dimming", [1, 32])
def test_one_denoiser_engine_is_right_in_fp16_at_three_shapes(denoiser, dimming):
    engine = denoiser.build("fp16", samples=[{"input": denoiser.sample / dimming}])
    assert np.max(denoiser.errors(engine)) <= 3e-3
    assert len(engine.describe()["plans"]) == 1


def test_the_denoiser_is_widened_without_samples_and_they_add_no_step(denoiser):
    plain = denoiser.build("fp16", effort=0)
    scaled = denoiser.build("fp16", effort=0, samples=[{"input": denoiser.sample}])
    before, after = ([step["origins"] for step in e.describe()["plans"][0]["steps"]] for e in (plain, scaled))
    assert after == before
    assert np.max(denoiser.errors(plain)) <= 3e-3
    assert any(node.startswith("/down.0/") for node in plain.describe()["widened"])
