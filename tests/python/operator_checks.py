"""Small models in ONNX's text form, compared with ONNX Runtime over a range of shapes."""

import numpy as np
import onnx
import onnxruntime

import ingot


def make_model(text, opset=19, **weights):
    """A weight is an array, or the shape of a random one."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> model {text}')
    rng = np.random.default_rng(1)
    for name, value in weights.items():
        array = 0.3 * rng.standard_normal(value, np.float32) if isinstance(value, tuple) else np.asarray(value)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def normal(rng, shape):
    return rng.standard_normal(shape, np.float32)


def uniform(low, high):
    return lambda rng, shape: rng.uniform(low, high, shape).astype(np.float32)


def peer_session(model):
    """ONNX Runtime, without its rewrites, on a model or a path."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def assert_close(outputs, all_expected, error, floor=0):
    """Finite floats may differ by the relative L2 `error`, or by `floor` for each element. The rest must be equal."""
    for (name, actual), expected in zip(outputs.items(), all_expected, strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
        if expected.dtype.kind == "f":
            finite = np.isfinite(expected)
            np.testing.assert_array_equal(actual[~finite], expected[~finite], name)
            wide = expected[finite].astype(np.float64)
            allowed = error * np.linalg.norm(wide) + floor * wide.size**0.5
            assert np.linalg.norm(actual[finite] - wide) <= allowed, (name, actual.shape)
        else:
            np.testing.assert_array_equal(actual, expected, name)


def check(model, device, ranges, *, draw=None, precision="fp32", error=1e-5, samples=None):
    """One engine must match at both ends of `ranges`, (min, max) by input name, and at shapes between. It is returned.

    `draw` gives an input's generator by name; the default is `normal`. `error` is the relative L2 error.
    """

    def between(low, high, share):
        return tuple(round(a + (b - a) * share) for a, b in zip(low, high, strict=True))

    shapes = {name: (low, between(low, high, 0.5), high) for name, (low, high) in ranges.items()}
    engine = ingot.build(model, device=device, precision=precision, shapes=shapes, samples=samples)
    peer = peer_session(model)
    rng = np.random.default_rng(0)
    for share in (0, 0.3, 0.5, 0.8, 1):
        inputs = {name: (draw or {}).get(name, normal)(rng, between(*ends, share)) for name, ends in ranges.items()}
        outputs = engine.run(inputs)
        assert list(outputs) == [port.name for port in model.graph.output]
        assert_close(outputs, peer.run(None, inputs), error)
    return engine


def microsoft_node(op_type, inputs, outputs=1, *, constants=(), result=np.float32, **attributes):
    """One of ONNX Runtime's nodes, and its feed. `inputs` are arrays or None; those at `constants` are initializers."""
    names = ["" if x is None else f"x{k}" for k, x in enumerate(inputs)]
    arrays = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    weights = [onnx.numpy_helper.from_array(arrays.pop(names[k]), names[k]) for k in constants if names[k]]

    def declare(name, dtype, shape=None):
        return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    results = [f"y{k}" for k in range(outputs)]
    node = onnx.helper.make_node(op_type, names, results, "node", domain="com.microsoft", **attributes)
    declared = [declare(name, x.dtype, x.shape) for name, x in arrays.items()]
    graph = onnx.helper.make_graph([node], op_type, declared, [declare(y, result) for y in results], weights)
    opsets = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), arrays


def run_node(device, *node, **attributes):
    """Ingot's results for `microsoft_node`, by name."""
    model, feed = microsoft_node(*node, **attributes)
    return ingot.build(model, device=device, precision="fp32").run(feed)


def peer_results(*node, **attributes):
    model, feed = microsoft_node(*node, **attributes)
    return peer_session(model).run(None, feed)


def check_node(device, *node, error=1e-5, **attributes):
    assert_close(run_node(device, *node, **attributes), peer_results(*node, **attributes), error)
