"""Builds and runs damaged models, with little memory and processor time for each.

`python damage.py SEEDS FIRST COUNT` damages the models of a folder. It prints, and writes to the working directory,
each one that ends in anything but a result or a refusal. The last line counts the results.
"""

import contextlib
import math
import mmap
import multiprocessing
import random
import resource
import signal
import sys
from pathlib import Path

import numpy as np
import onnx

import ingot

SECONDS, BYTES = 5, 2 << 30
INTEGERS = [0, 0, 1, 2, 3, 5, 33, -1, -1, -2, -7, 2**31 - 1, 2**32, -(2**31), 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.3, 1e-30, 1e9, 1e30, float("inf"), float("nan")]


def graphs_of(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_of(attribute.g)


def damage_list(values, choices, rng):
    kind = rng.random()
    if kind < 0.1 or not values:
        values.append(rng.choice(choices))
    elif kind < 0.2:
        del values[rng.randrange(len(values))]
    else:
        values[rng.randrange(len(values))] = rng.choice(choices)


def damage_tensor(tensor, rng):
    if tensor.data_type in (tensor.UNDEFINED, tensor.STRING):
        return
    array = onnx.numpy_helper.to_array(tensor)
    values = array.ravel().tolist()
    damage_list(values, FLOATS if array.dtype.kind == "f" else INTEGERS, rng)
    shape = rng.choice([array.shape] * 8 + [(1, *array.shape)]) if len(values) == array.size else -1
    tensor.CopyFrom(onnx.numpy_helper.from_array(np.array(values).astype(array.dtype).reshape(shape), tensor.name))


def damage_attribute(attribute, rng):
    if attribute.type == attribute.INT:
        attribute.i = rng.choice(INTEGERS)
    elif attribute.type == attribute.FLOAT:
        attribute.f = rng.choice(FLOATS)
    elif attribute.type == attribute.INTS:
        damage_list(attribute.ints, INTEGERS, rng)
    elif attribute.type == attribute.FLOATS:
        damage_list(attribute.floats, FLOATS, rng)
    elif attribute.type == attribute.TENSOR:
        damage_tensor(attribute.t, rng)
    elif attribute.type == attribute.STRING:
        text = list(attribute.s)
        damage_list(text, b".,->ij", rng)
        attribute.s = bytes(text)


def damage_port(port, rng):
    dims = port.type.tensor_type.shape.dim
    if rng.random() < 0.2:
        port.type.tensor_type.elem_type = rng.randrange(1, 17)
        return
    extents = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in dims]
    damage_list(extents, INTEGERS, rng)
    del dims[:]
    for extent in extents:
        dims.add(dim_value=extent)


def add_attribute(node, rng):
    if not onnx.defs.has(node.op_type) or not (known := onnx.defs.get_schema(node.op_type).attributes):
        return
    name = rng.choice(sorted(known))
    damage_attribute(node.attribute.add(name=name, type=int(known[name].type)), rng)


def damage(model, rng):
    """Changes one thing and keeps the file readable, so that the change reaches the operators and the back end."""
    graph = rng.choice(list(graphs_of(model.graph)))
    names = ["", *(name for node in graph.node for name in [*node.input, *node.output])]
    choices = [(damage_tensor, tensor) for tensor in graph.initializer] * 2
    choices += [(damage_port, port) for port in graph.input] * 2
    for node in graph.node:
        choices += [(damage_attribute, attribute) for attribute in node.attribute] * 2
        choices += [(add_attribute, node)]
        choices += [(lambda ports, rng: damage_list(ports, names, rng), rng.choice([node.input] * 3 + [node.output]))]
    change, part = rng.choice(choices)
    change(part, rng)


def shape_of(port):
    return [extent if isinstance(extent, int) else 4 for extent in port.shape or ()]


def made_up(port, rng):
    values = rng.choices([*range(-2, 6), 1000, -(2**62)], k=31)
    return np.resize(np.array(values).astype(port.dtype), shape_of(port))


def damaged(seeds, number):
    rng = random.Random(number)
    model = onnx.load_from_string(rng.choice(seeds))
    for _ in range(rng.choice([1, 1, 2])):
        damage(model, rng)
    return model.SerializeToString()


def runs(model, rng):
    """False if the model or its inputs are refused."""
    try:
        engine = ingot.build(model, device="cpu", precision=rng.choice(["fp32", "fp32", "fp16"]))
        if any(math.prod(max(extent, 1) for extent in shape_of(port)) > 1 << 20 for port in engine.inputs):
            return False
        # A loop may be endless, and must then stop when it is interrupted.
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS / 4 if ingot.Model(model).uses("Loop") else 0)
        with contextlib.suppress(KeyboardInterrupt):
            engine.run({port.name: made_up(port, rng) for port in engine.inputs})
        return True
    except ingot.Error as error:
        if "This is a fault in Ingot" in str(error):
            raise
        return False
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def work(seeds, end, counts):
    resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))
    for number in range(counts["next"], end):
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        counts["ran"] += runs(damaged(seeds, number), random.Random(number))
        counts["next"] += 1


if __name__ == "__main__":
    seeds = [path.read_bytes() for path in sorted(Path(sys.argv[1]).glob("seed-*"))]
    ingot.set_logger(lambda severity, message: None)
    np.seterr(all="ignore")
    first, end = int(sys.argv[2]), int(sys.argv[2]) + int(sys.argv[3])
    counts = np.ndarray((), [("next", int), ("ran", int)], mmap.mmap(-1, 16))  # shared with the worker
    counts["next"] = first
    while counts["next"] < end:
        worker = multiprocessing.get_context("fork").Process(target=work, args=(seeds, end, counts))
        worker.start()
        worker.join()
        if worker.exitcode != 0:
            name = f"damaged-{counts['next']}.onnx"
            Path(name).write_bytes(damaged(seeds, int(counts["next"])))
            print(f"{name}: status {worker.exitcode}", flush=True)
            counts["next"] += 1
    print(counts["ran"])
