"""Transcribes a WAV file with Whisper. It needs ingot-runtime[checkpoints] and SciPy."""

import argparse
import math
from pathlib import Path

import numpy as np
import numpy.typing as npt
from scipy.io import wavfile
from scipy.signal import resample_poly
from transformers import WhisperFeatureExtractor

import ingot


def read_sound(path: Path, rate: int) -> npt.NDArray[np.float32]:
    """One channel at this rate, from -1 to 1."""
    own_rate, samples = wavfile.read(path)
    if samples.dtype.kind in "iu":
        limits = np.iinfo(samples.dtype)
        half = (limits.max - limits.min + 1) / 2
        samples = (samples - (limits.min + half)) / half
    common = math.gcd(rate, own_rate)
    mono = samples.mean(1) if samples.ndim > 1 else samples
    return np.asarray(resample_poly(mono, rate // common, own_rate // common), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sound", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny", help="a name on the hub, or a folder")
    arguments = parser.parse_args()

    extractor = WhisperFeatureExtractor.from_pretrained(arguments.model)
    try:
        sound = read_sound(arguments.sound, extractor.sampling_rate)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read '{arguments.sound}' as a WAV file: {error}")
    generator = ingot.Generator(arguments.model)
    for start in range(0, len(sound), extractor.n_samples):  # Whisper hears 30 seconds at a time
        window = extractor(sound[start : start + extractor.n_samples], sampling_rate=extractor.sampling_rate)
        for piece in generator.generate(window.input_features[0], max_tokens=448):
            print(piece, end="", flush=True)
    print()


if __name__ == "__main__":
    main()
