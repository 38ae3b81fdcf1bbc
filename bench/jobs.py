"""One workload in one precision, and the timing of its build."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import ingot
from timing import QUANTIZED
from workload import Shape
from workloads import WORKLOADS


@dataclass(frozen=True)
class Job:
    workload: str
    precision: str
    device: str
    shapes: tuple[Shape, ...]
    peers: tuple[str, ...]
    seconds: float
    effort: int | None
    profile_per_shape: bool
    keep_cache: bool
    folder: Path

    @property
    def peer_precision(self) -> str:
        """A quantized engine is measured against the peers in fp16."""
        return "fp16" if self.precision in QUANTIZED else self.precision

    @property
    def model(self) -> Path:
        """In a folder of its own, since the external data files of large models have the same names."""
        return self.folder / self.workload / "model.onnx"

    @property
    def engine(self) -> Path:
        return self.folder / f"{self.workload}.{self.precision}.ingot"


def build_seconds(job: Job, cache: str | None) -> float:
    workload = WORKLOADS[job.workload]
    shapes = workload.profile(job.shapes)
    profiles = [dict.fromkeys(shapes, shape) for shape in job.shapes] if job.profile_per_shape else shapes
    effort = {} if job.effort is None else {"effort": job.effort}
    options = json.dumps({"device": job.device, "precision": job.precision, "shapes": profiles, **effort})
    samples = [job.model.with_suffix(".npz")] if workload.sampled or job.precision in QUANTIZED else []
    for sample in samples:
        arrays: dict[str, Any] = {
            name: tensor.numpy() for name, tensor in workload.sample(-1 if job.precision in QUANTIZED else 0).items()
        }
        np.savez(sample, **arrays)
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("build_once.py"), job.model, job.engine, options, *samples],
        env=os.environ | ({"INGOT_CACHE_DIR": cache} if cache else {}),
        stdout=subprocess.PIPE,
        text=True,
    )
    if done.returncode != 0:
        raise ingot.Error(done.stdout.strip() or f"the build ended with status {done.returncode}")
    return float(done.stdout.split()[-1])


def build(job: Job) -> dict[str, float | None]:
    if job.keep_cache:
        return {"cold_build_s": None, "cached_build_s": build_seconds(job, None)}
    with tempfile.TemporaryDirectory() as cache:
        return {"cold_build_s": build_seconds(job, cache), "cached_build_s": build_seconds(job, cache)}
