"""Times a token of three pretrained decoders on the CPU, beside ONNX Runtime on the same file."""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ingot
from ingot._generation.checkpoint import exported
from ingot._generation.files import Files

Feed = dict[str, Any]
MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny", "google/flan-t5-small")
SOURCE_TOKENS, TOKENS, ROUNDS = 64, 16, 5


def starting_cache(engine: ingot.Engine) -> Feed:
    """The decoder's own is empty, and the encoder's is random."""
    sizes: dict[str, Any] = {"batch": 1, "past_sequence": 0, "source": SOURCE_TOKENS}
    shapes: dict[str, Any] = {
        port.name: [sizes.get(str(n), n) for n in port.shape or ()] for port in engine.optional_inputs
    }
    return {name: np.random.default_rng(0).standard_normal(shape, np.float32) for name, shape in shapes.items()}


def feeds(engine: ingot.Engine, prompt: int) -> Iterator[Feed]:
    for begin, end in [(0, prompt), *((k, k + 1) for k in range(prompt, prompt + TOKENS * ROUNDS))]:
        known = {
            "input_ids": np.arange(begin, end)[None] + 1000,
            "position_ids": np.arange(begin, end)[None],
            "attention_mask": np.ones((1, end), np.int64),
            "encoder_attention_mask": np.ones((1, SOURCE_TOKENS), np.int64),
        }
        yield {port.name: known[port.name] for port in engine.inputs}


def feeding_back(run: Callable[[Feed], list[Any]], cache: Feed) -> Callable[[Feed], None]:
    def step(feed: Feed) -> None:
        cache.update(zip(list(cache), run(feed | cache)[1:], strict=True))

    return step


def runtimes(path: Path, engine: ingot.Engine, threads: int) -> dict[str, Callable[[Feed], object]]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    plain, context, first = (
        ingot.build(path, device="cpu", threads=threads).context(),
        engine.context(),
        starting_cache(engine),
    )

    def with_state(feed: Feed) -> None:
        context.run(feed | first)
        first.clear()

    return {
        "with state": with_state,
        "without": feeding_back(lambda feed: list(plain.run(feed).values()), starting_cache(engine)),
        "ONNX Runtime": feeding_back(lambda feed: session.run(None, feed), starting_cache(engine)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--prompt", type=int, default=200, help="the tokens before those that are timed")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--folder", type=Path, default=Path.home() / ".cache/ingot", help="keeps the exports")
    arguments = parser.parse_args()

    for name in arguments.models:
        path = exported(Files(name), arguments.folder).folder / "model.onnx"
        engine = ingot.build(path, device="cpu", state="auto", threads=arguments.threads)
        steps, (prompt, *tokens) = runtimes(path, engine, arguments.threads), feeds(engine, arguments.prompt)
        times: dict[str, list[float]] = {runtime: [] for runtime in steps}
        for step in steps.values():
            step(prompt)
        # They take turns, so that drift in the machine's load falls on all alike.
        for begin in range(0, len(tokens), TOKENS):
            for runtime, step in steps.items():
                time.sleep(0.25)  # the other's threads stop spinning
                for feed in tokens[begin : begin + TOKENS]:
                    start = time.perf_counter()
                    step(feed)
                    times[runtime].append(1e3 * (time.perf_counter() - start))
        print(name, *(f"{runtime} {statistics.median(own):.2f} ms" for runtime, own in times.items()), sep=", ")


if __name__ == "__main__":
    main()
