"""What ONNX's node tests leave out: symbolic shapes, old opsets, functions, and a changed fixed batch."""

import itertools
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import torchvision

import ingot
from operator_checks import check, make_model

IMAGES = {"x": ((1, 4, 5, 6), (3, 4, 18, 21))}
CONSTANTS = {
    "w": (4, 2, 3, 2),
    "channel": (4,),
    "positive": np.float32([0.5, 1, 2, 3]),
    "zero": [0],
    "one": [1],
    "two": [2],
    "last": [-1],
    "pads": [0, 0, 2, -1, 0, 0, 3, 4],
    "repeats": [2, 1, 1, 3],
    "picks": [[0, -1], [3, 1]],
    "small": [4, 7],
    "double": np.float32([1, 1, 2, 2]),
    "uneven": np.float32([1, 1, 0.75, 2.5]),
    "third": np.float32([1, 1, 1 / 3, 1.7]),
}


def on_images(nodes, opset=19, output="float"):
    used = {name: value for name, value in CONSTANTS.items() if name in re.findall(r"\w+", nodes)}
    model = make_model(f"(float[b,4,h,w] x) => ({output}[] y) {{ {nodes} }}", opset, **used)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


@pytest.mark.parametrize(
    "nodes",
    [
        'y = Conv <auto_pad = "SAME_UPPER", group = 2, strides = [2,3]> (x, w, channel)',
        'y = Conv <auto_pad = "SAME_LOWER", group = 2, strides = [2,2]> (x, w)',
        'y = ConvTranspose <auto_pad = "SAME_UPPER", strides = [2,2]> (x, w)',
        "y = ConvTranspose <dilations = [2,1], pads = [1,0,2,1], strides = [3,2]> (x, w)",
        'y = MaxPool <auto_pad = "SAME_UPPER", kernel_shape = [3,3], strides = [2,2]> (x)',
        'y = AveragePool <auto_pad = "SAME_LOWER", kernel_shape = [2,3], strides = [2,2]> (x)',
        "y = AveragePool <ceil_mode = 1, kernel_shape = [3,3], pads = [1,1,1,1], strides = [2,2]> (x)",
        "y = AveragePool <ceil_mode = 1, count_include_pad = 1, kernel_shape = [3,3], pads = [1,0,1,0],"
        " strides = [2,2]> (x)",
        "y = GlobalAveragePool (x)",
        "y = BatchNormalization (x, channel, positive, channel, positive)",
        "y = LRN <size = 3, alpha = 0.5> (x)",
        'y = Pad <mode = "reflect"> (x, pads)',
        'y = Pad <mode = "edge"> (x, pads)',
        "y = Pad (x, pads)",
        "y = Tile (x, repeats)",
        "y = Gather <axis = 2> (x, picks)",
        "y = Gather <axis = 3> (x, last)",
        "y, rest = Split <axis = 3, num_outputs = 2> (x)",
        'y = DepthToSpace <blocksize = 2, mode = "CRD"> (x)',
        "y = Trilu <upper = 0> (x)",
        "rows = Flatten (x)  step = Squeeze (two)  y = STFT (rows, step, channel)",
        "n = Size (x)  start = Squeeze (zero)  width = Shape <start = 3> (x)  step = Squeeze (width)"
        "  all = Range (start, n, step)  y = Cast <to = 1> (all)",
        "means = ReduceMean (x, last)  y = Squeeze (means)",
        "axis = Squeeze (last)  y = CumSum <exclusive = 1, reverse = 1> (x, axis)",
        'y = Einsum <equation = "bchw,bdhw->bdc"> (x, x)',
        'y = Einsum <equation = "...hw,...gw,...gv"> (x, x, x)',
        'y = Resize <mode = "nearest"> (x, , double)',
        'y = Resize <mode = "nearest", coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">'
        " (x, , third)",
        'y = Resize <mode = "linear"> (x, , uneven)',
        'y = Resize <mode = "cubic", exclude_outside = 1> (x, , uneven)',
        'y = Resize <mode = "linear", antialias = 1, axes = [2,3]> (x, , , small)',
        "shape = Shape (x)  real = Cast <to = 1> (shape)  scaled = Mul (real, uneven)  whole = Floor (scaled)"
        '  sizes = Cast <to = 7> (whole)  y = Resize <mode = "linear"> (x, , , sizes)',
        "width = Shape <start = 3> (x)  half = Div (width, two)  y = Slice (x, one, half, last)",
        "width = Shape <start = 3> (x)  end = Squeeze (width)  start = Squeeze (zero)  step = Squeeze (one)"
        "  positions = Range (start, end, step)  real = Cast <to = 1> (positions)  y = Add (x, real)",
        "mean = ReduceMean <keepdims = 0> (x)  sign = Sign (mean)  up = Equal (sign, sign)  above = Less (mean, sign)"
        "  both = And (up, above)  y = If (both) <then_branch = a () => (float[b,4,h,w] p) { p = Relu (x) },"
        " else_branch = c () => (float[b,4,h,w] q) { q = Neg (x) }>",
    ],
)
def test_shapes_stay_symbolic(device, nodes, messages):
    check(on_images(nodes), device, IMAGES)
    assert not [message for message in messages if "as the model runs" in message]


@pytest.mark.parametrize(
    "nodes",
    [
        "y = ArgMax <axis = 2, select_last_index = 1> (x)",
        "maxima, y = MaxPool <kernel_shape = [3,2], pads = [1,0,1,1], strides = [2,2]> (x)",
    ],
)
def test_positions_of_maxima(device, nodes):
    check(
        on_images(nodes, output="int64"), device, IMAGES, draw={"x": lambda rng, s: np.float32(rng.integers(0, 4, s))}
    )


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (7, 'y = Upsample <mode = "linear", scales = [1.0, 1.0, 2.0, 1.5]> (x)'),
        (7, "y = Slice <axes = [2,3], starts = [1,-4], ends = [1000,-1]> (x)"),
        (7, "y = Pad <pads = [0,0,1,2,0,0,3,0], value = 1.5> (x)"),
        (9, "y = Upsample (x, double)"),
        (10, "y = Resize (x, uneven)"),
        (10, "y = Clip <min = -0.5> (x)"),
        (11, "y = Softmax <axis = 2> (x)"),
        (11, "y = Hardmax <axis = 2> (x)"),
        (11, "rest, y = Split <axis = 1, split = [1,3]> (x)"),
        (11, "wide = Unsqueeze <axes = [-1,0]> (x)  y = ReduceSum <axes = [0,3], keepdims = 0> (wide)"),
    ],
)
def test_old_opsets(device, opset, nodes):
    check(on_images(nodes, opset), device, IMAGES)


def test_the_sine_of_a_huge_double(device):
    x = np.array([1, 3e5, 1e12, -7e40, 1e300])
    engine = ingot.build(make_model("(double[5] x) => (double[5] y) { y = Sin (x) }"), device=device)
    np.testing.assert_allclose(engine.run({"x": x})["y"], np.sin(x), rtol=1e-14)


def test_a_refusal_names_an_opset_that_is_too_old():
    with pytest.raises(ingot.Error, match=r"(?s)'broadcast'.*opset 6; raise that to 7"):
        ingot.build(on_images("y = Add <broadcast = 1, axis = 1> (x, channel)", 6), device="cpu")


def test_the_table_has_every_operator_and_attribute_from_opset_7_on():
    page = (Path(__file__).parents[2] / "docs/operators.md").read_text()
    table = {name: re.findall(r"\w+", row) for name, row in re.findall(r"^\| (\w+) \|(.*?)\|", page, re.MULTILINE)}
    names = {schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == ""}
    missing = set()
    for name, opset in itertools.product(names, range(7, 30)):
        if onnx.defs.has(name, opset):
            attributes = onnx.defs.get_schema(name, opset).attributes
            missing |= {f"{name}.{key}" for key in attributes if key not in table[name]} if name in table else {name}
    assert {name for name in missing if not re.search("[Ss]tring", name)} == {"ImageDecoder", "RegexFullMatch"}


def test_functions_pass_attributes_on(device):
    model = make_model(
        """(float[n] x) => (float[n] y) { a = local.Twice <slope = 0.5> (x)  y = local.Twice (a) }
        <domain: "local", opset_import: ["": 19, "local": 1]>
        Twice <slope: float = 0.25> (u) => (v) { t = local.Leak <by: float = @slope> (u)  v = Add (t, t) }
        <domain: "local", opset_import: ["": 19]>
        Leak <by> (u) => (v) { v = LeakyRelu <alpha: float = @by> (u) }"""
    )
    y = ingot.build(model, device=device).run({"x": np.float32([-8, 3])})["y"]
    np.testing.assert_array_equal(y, [-4, 12])


def test_a_function_may_not_call_itself():
    model = make_model(
        """(float[2] x) => (float[2] y) { y = local.Again (x) }
        <domain: "local", opset_import: ["local": 1]> Again (u) => (v) { v = local.Again (u) }"""
    )
    with pytest.raises(ingot.Error, match="calls itself"):
        ingot.build(model, device="cpu")


NETWORKS = {
    "vit": lambda: torchvision.models.VisionTransformer(32, 8, 1, 2, 16, 32, num_classes=5),
    "swin": lambda: torchvision.models.SwinTransformer([4, 4], 8, [2], [2], [4, 4], num_classes=5),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("network", "exported"), list(itertools.product(NETWORKS, [1, 2])))
def test_a_transformer_with_a_fixed_batch_takes_others(device, tmp_path, network, exported):
    torch.manual_seed(0)
    net = NETWORKS[network]().eval()
    for weights in net.parameters():
        torch.nn.init.normal_(weights, std=0.3)
    path = tmp_path / "model.onnx"
    torch.onnx.export(net, (torch.randn(exported, 3, 32, 32),), path, input_names=["x"], dynamo=False)
    shapes = {"x": tuple((batch, 3, 32, 32) for batch in (1, 3, 4))}
    engine = ingot.build(path, device=device, precision="fp32", shapes=shapes)
    for batch in (1, 3, 4):
        x = torch.randn(batch, 3, 32, 32)
        (y,) = engine.run({"x": x.numpy()}).values()
        np.testing.assert_allclose(y, net(x).detach().numpy(), atol=1e-5)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("(string[2] x) => (string[2] y) { y = StringConcat (x, x) }", "strings are not supported"),
        ("(float[2] x) => (float[2] y) { text = Cast <to = 8> (x)  y = Cast <to = 1> (text) }", "'Cast_0'.*string"),
        ("(float[2] x) => (float[2] y) { y = ai.onnx.ml.Normalizer (x) }", "classical models of ai.onnx.ml"),
        ("(float[2] x) => (float[2] y) { y = ai.onnx.preview.training.Adam (x) }", "inference, and not training"),
        ("(float[2] x) => (float[2] y) { y = com.microsoft.Inverse (x) }", "belongs to ONNX Runtime"),
        ("(float[2] x) => (seq(float[2]) y) { y = SequenceConstruct (x) }", "only inside a model"),
    ],
)
def test_what_is_out_of_scope_is_refused_with_a_reason(text, reason):
    with pytest.raises(ingot.Error, match=reason):
        ingot.build(make_model(text), device="cpu")


@pytest.mark.parametrize(
    ("precision", "sizes", "weights", "window"),
    [
        ("tf32", (6, 7, 6), (8, 2, 2, 3), ([2, 3, 2], [2, 2, 1], [1, 0, 0, 1, 0, 0], [0, 1, 1])),
        ("fp16", (6, 9, 6), (2, 4, 2, 1), ([3, 3, 2], [1, 2, 2], [2, 0, 0, 3, 0, 0], [1, 1, 1])),
    ],
)
def test_transposed_convolutions_that_break_cudnn_9_3(device, precision, sizes, weights, window):
    shape = (2, 1, *sizes)
    attributes = "strides = {}, dilations = {}, pads = {}, output_padding = {}".format(*window)
    graph = f"(float{list(shape)} x) => (float[?,?,?,?,?] y) {{ y = ConvTranspose <{attributes}> (x, w) }}"
    check(make_model(graph, w=(1, *weights)), device, {"x": (shape, shape)}, precision=precision, error=3e-3)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("pads", [[0, 1], [0, 0, 2, 0], [0, 0, 0, 1, 1, 1]])
def test_pointwise_convolutions_padded_at_the_end(device, precision, pads, messages):
    rank = len(pads) // 2
    ports = f"(float[n,1,{','.join('abc'[:rank])}] x) => (float[{','.join('?' * (rank + 2))}] y)"
    model = make_model(f"{ports} {{ y = Conv <pads = {pads}> (x, w) }}", w=(24, 1, *[1] * rank))
    ranges = {"x": ((1, 1, *[10] * rank), (3, 1, *[15] * rank))}
    check(model, device, ranges, precision=precision, error=1e-5 if precision == "fp32" else 3e-3)
    assert not [message for message in messages if "plain loops" in message]
