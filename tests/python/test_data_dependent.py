"""Models whose data decides their sizes, their branches and where they write."""

import numpy as np
import pytest

import ingot
from operator_checks import check, make_model, normal, uniform


def integers(low, high):
    return lambda rng, shape: rng.integers(low, high, shape)


def steps_of(engine):
    (plan,) = engine.describe()["plans"]
    return plan["steps"]


POSITIVE = """(float[n] x) => (float[?] y) <float zero = {0}> { mask = Greater (x, zero)  y = Compress (x, mask) }"""


def test_detections_flow_through_a_mask_head_even_if_there_are_none(device):
    model = make_model(
        """(float[1,n,4] boxes, float[1,2,n] scores, float[n,2,3,3] features)
        => (int64[?,3] found, float[1,?,4] kept_boxes, float[?,1,6,6] masks)
        <int64[1] most = {10}, float[1] overlap = {0.4}, int64 two = {2}> {
          found = NonMaxSuppression (boxes, scores, most, overlap, least)
          kept = Gather <axis = 1> (found, two)
          kept_boxes = Gather <axis = 1> (boxes, kept)
          picked = Gather (features, kept)
          logits = ConvTranspose <strides = [2,2]> (picked, w)
          masks = Sigmoid (logits)
        }""",
        least=np.float32([0.5]),
        w=(2, 1, 2, 2),
    )
    ranges = {
        "boxes": ((1, 1, 4), (1, 90, 4)),
        "scores": ((1, 2, 1), (1, 2, 90)),
        "features": ((1, 2, 3, 3), (90, 2, 3, 3)),
    }
    highest = iter([1, 0.4, 1, 0.4, 1])
    check(model, device, ranges, draw={"boxes": uniform(0, 1), "scores": lambda *a: uniform(0, next(highest))(*a)})


def test_top_k_takes_k_at_run_time_with_one_plan(device):
    model = make_model("(float[b,n] x, int64[1] k) => (float[b,?] y, int64[b,?] at) { y, at = TopK (x, k) }")
    engine = ingot.build(model, device=device, shapes={"x": ((1, 4), (2, 50), (3, 300))})
    x = normal(np.random.default_rng(0), (2, 280))
    for k in (3, 0, 280, 3):
        found = engine.run({"x": x, "k": np.array([k])})
        np.testing.assert_array_equal(found["at"], np.argsort(-x)[:, :k])
        np.testing.assert_array_equal(found["y"], -np.sort(-x)[:, :k])
    for k in (-1, 281, 301):
        with pytest.raises(ingot.Error, match="expected k to be"):
            engine.run({"x": x, "k": np.array([k])})
    assert sum("waits" in step for step in steps_of(engine)) == 1


def test_top_k_of_a_size_does_not_wait(device):
    model = make_model(
        """(float[n,b] x) => (float[?,b] y, int64[?,b] at) <int64[1] ten = {10}> {
          n = Shape <end = 1> (x)  k = Min (n, ten)  y, at = TopK <axis = 0, largest = 0> (x, k)
        }"""
    )
    check(model, device, {"x": ((4, 1), (300, 3))}, error=0)
    assert not any("waits" in step for step in steps_of(ingot.build(model, device=device, shapes={"x": (20, 2)})))


def test_independent_counts_share_one_wait_and_must_agree(device):
    model = make_model(
        """(float[9] a, float[9] b) => (int64[1,?] y) { i = NonZero (a)  j = NonZero (b)  y = Add (i, j) }"""
    )
    engine = ingot.build(model, device=device)
    (wait,) = [step for step in steps_of(engine) if "waits" in step]
    assert wait["summary"].count("the number of nonzero elements") == 2
    a = np.float32([0, 1, 1, 0, 0, 0, 0, 0, 1])
    with pytest.raises(ingot.Error, match="cannot broadcast"):
        engine.run({"a": a, "b": 1 - a})
    np.testing.assert_array_equal(engine.run({"a": a, "b": a[::-1]})["y"], [[1, 8, 15]])


def test_enqueue_fills_the_start_of_a_buffer_of_the_bound():
    context = ingot.build(make_model(POSITIVE), device="cpu", shapes={"x": ((1,), (5,), (9,))}).context()
    with pytest.raises(ingot.Error, match="expected a successful run"):
        context.result_shapes()
    y = np.zeros(context.output_shapes({"x": (4,)})["y"], np.float32)
    context.enqueue({"x": np.float32([1, -2, 3, -4])}, {"y": y})
    assert context.result_shapes() == {"y": (2,)}
    assert y.tolist() == [1, 3, 0, 0, 0, 0, 0, 0, 0]


def test_read_backs_survive_saving_and_open_shapes(device, tmp_path):
    for shapes in ({"x": (3,)}, {}):
        ingot.build(make_model(POSITIVE), device=device, shapes=shapes).save(tmp_path / "e.ingot")
        assert ingot.load(tmp_path / "e.ingot", device=device).run({"x": np.float32([1, -2, 3])})["y"].tolist() == [
            1,
            3,
        ]


@pytest.mark.parametrize("attributes", ["", "<sorted = 0>", "<axis = 0>"])
def test_unique(device, attributes):
    model = make_model(
        f"(int64[n,2] x) => (int64[] y, int64[?] i, int64[?] j, int64[?] n) {{ y, i, j, n = Unique {attributes} (x) }}"
    )
    check(model, device, {"x": ((1, 2), (200, 2))}, draw={"x": integers(-3, 4)})


@pytest.mark.parametrize("reduction", ["none", "add", "max"])
def test_scatter_by_expanded_and_repeated_indices(device, reduction):
    model = make_model(
        f"""(float[3,7,5] x, int64[2,n,1] at, float[2,n,5] new) => (float[3,7,5] y) {{
          shape = Shape (new)  all = Expand (at, shape)
          y = ScatterElements <axis = 1, reduction = "{reduction}"> (x, all, new)
        }}"""
    )
    ranges = {"x": ((3, 7, 5),) * 2, "at": ((2, 1, 1), (2, 20, 1)), "new": ((2, 1, 5), (2, 20, 5))}
    check(model, device, ranges, draw={"at": integers(-7, 7)})


def test_scatter_checks_each_axis_of_an_index(device):
    model = make_model("(float[2,2] x, int64[4,2] at, float[4] new) => (float[2,2] y) { y = ScatterND (x, at, new) }")
    engine = ingot.build(model, device=device)
    inputs = {"x": np.zeros((2, 2), np.float32), "new": np.float32([1, 2, 3, 4])}
    for stray in ([0, 2], [-3, 0], [2**62, 0]):
        with pytest.raises(ingot.Error, match="an index is out of range"):
            engine.run(inputs | {"at": np.array([stray, [0, 0], [0, 1], [-1, 1]])})
    assert engine.run(inputs | {"at": np.array([[1, 0], [0, 0], [0, 1], [-1, 1]])})["y"].tolist() == [[2, 3], [1, 4]]


@pytest.mark.parametrize("ratio", [0, 2])
def test_roi_align_of_regions_that_leave_the_image(device, ratio):
    model = make_model(
        f"""(float[2,3,9,11] x, float[r,4] regions, int64[r] image) => (float[r,3,2,3] y) {{
          y = RoiAlign <output_height = 2, output_width = 3, sampling_ratio = {ratio}, spatial_scale = 0.5>
              (x, regions, image)
        }}"""
    )
    ranges = {"x": ((2, 3, 9, 11),) * 2, "regions": ((1, 4), (12, 4)), "image": ((1,), (12,))}
    draw = {"regions": lambda rng, shape: np.sort(uniform(-6, 28)(rng, shape)), "image": integers(0, 2)}
    check(model, device, ranges, draw=draw)


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-5), ("fp16", 5e-3)])
def test_if_on_data_takes_the_shape_of_its_branch(device, precision, error):
    model = make_model(
        """(float[b,6] x) => (float[b,?] y) <float zero = {0}> {
          mean = ReduceMean <keepdims = 0> (x)  high = Greater (mean, zero)
          z = If (high) <then_branch = shrink () => (float[b,2] few) { few = MatMul (x, w) },
                         else_branch = grow () => (float[b,12] many) { n = Neg (x)  many = Concat <axis = 1> (x, n) }>
          y = Tanh (z)
        }""",
        w=(6, 2),
    )
    for draw in (uniform(0, 1), uniform(-1, 0)):
        check(model, device, {"x": ((1, 6), (5, 6))}, draw={"x": draw}, precision=precision, error=error)
    steps = steps_of(ingot.build(model, device=device, shapes={"x": (2, 6)}))
    assert [step.get("when") for step in steps if "matmul" in step["summary"]] == ["s0"]


def test_if_on_a_size_takes_one_plan_for_each_outcome(device):
    model = make_model(
        """(float[n,m] x) => (float[] y) <int64[1] one = {1}> {
          width = Shape <start = 1> (x)  single = Equal (width, one)
          y = If (single) <then_branch = drop () => (float[n] a) { a = Squeeze (x, one) },
                           else_branch = leave () => (float[n,m] b) { b = Neg (x) }>
        }"""
    )
    model.graph.output[0].type.tensor_type.ClearField("shape")
    engine = ingot.build(model, device=device, shapes={"x": ((1, 1), (4, 4), (9, 9))})
    for shape in [(2, 3), (5, 1), (9, 9), (2, 1), (1, 2), (9, 1)]:
        x = normal(np.random.default_rng(0), shape)
        np.testing.assert_array_equal(engine.run({"x": x})["y"], x[:, 0] if shape[1] == 1 else -x, strict=True)
    assert [plan["specialized"] for plan in engine.describe()["plans"]] == [False, True]


def test_if_on_a_flag_takes_one_plan_for_each_value(device):
    """As in Hugging Face's merged decoders, each branch asks for other shapes."""
    model = make_model(
        """(float[t] x, float[p] past, float[all] mask, bool[1] use_cache) => (float[all] y) {
          y = If (use_cache) <else_branch = first () => (float[t] a) { a = Mul (x, mask) },
                              then_branch = later () => (float[all] b) {
            joined = Concat <axis = 0> (past, x)  b = Mul (joined, mask)
          }>
        }"""
    )
    engine = ingot.build(model, device=device, shapes=dict.fromkeys(["x", "past", "mask"], ((0,), (4,), (16,))))
    for new, old in [(3, 0), (1, 3), (1, 4), (5, 0), (2, 5), (1, 7)]:
        tokens = np.arange(old + new, dtype=np.float32)
        inputs = {"x": tokens[old:], "past": tokens[:old], "mask": tokens, "use_cache": np.array([old > 0])}
        np.testing.assert_array_equal(engine.run(inputs)["y"], tokens**2)
    assert len(engine.describe()["plans"]) == 2


def test_a_long_chain_of_branches_that_append(device):
    nodes = "".join(
        f"""at{k} = Constant <value_ints = [{k}]> ()  item{k} = Gather (x, at{k})  high{k} = Greater (item{k}, zero)
        y{k + 1} = If (high{k}) <else_branch = skip () => (float[?] same) {{ same = Identity (y{k}) }},
          then_branch = add () => (float[?] more) {{ more = Concat <axis = 0> (y{k}, item{k}) }}>"""
        for k in range(24)
    )
    model = make_model(f"(float[24] x, float[n] y0) => (float[?] y24) <float zero = {{0}}> {{ {nodes} }}")
    check(model, device, {"x": ((24,), (24,)), "y0": ((1,), (9,))}, error=0)


def test_a_branch_that_is_not_taken_cannot_fail(device):
    model = make_model(
        """(float[5] x) => (float y) <float zero = {0}, int64 first = {0}> {
          mask = Greater (x, zero)  kept = Compress (x, mask)  count = Size (kept)  none = Equal (count, first)
          y = If (none) <then_branch = nothing () => (float a) { a = Identity (zero) },
                         else_branch = some () => (float b) { b = Gather (kept, first) }>
        }"""
    )
    engine = ingot.build(model, device=device)
    assert engine.run({"x": np.float32([-1, -2, 3, 4, -5])})["y"] == 3
    assert engine.run({"x": -np.ones(5, np.float32)})["y"] == 0


@pytest.mark.parametrize("step", [2, -1])
def test_slice_whose_bounds_are_data(device, step):
    model = make_model(
        """(float[n,3] x, float[2] at) => (float[?,3] y) <int64[1] axes = {0}> {
          bounds = Cast <to = 7> (at)  start, end = Split <num_outputs = 2> (bounds)
          y = Slice (x, start, end, axes, steps)
        }""",
        steps=np.array([step]),
    )
    bounds = iter([(0, 99), (-3, 1), (1, -2), (-99, 5), (99, -99)])
    engine = check(
        model, device, {"x": ((1, 3), (20, 3)), "at": ((2,), (2,))}, draw={"at": lambda *_: np.float32(next(bounds))}
    )
    assert sum("waits" in entry for entry in steps_of(engine)) == 1


def test_max_roi_pool(device):
    model = make_model(
        """(float[2,3,h,9] x, float[r,4] corners, float[r,1] image) => (float[r,3,2,3] y) {
          whole = Floor (image)  regions = Concat <axis = 1> (whole, corners)
          y = MaxRoiPool <pooled_shape = [2,3], spatial_scale = 0.5> (x, regions)
        }"""
    )
    ranges = {"x": ((2, 3, 2, 9), (2, 3, 12, 9)), "corners": ((1, 4), (9, 4)), "image": ((1, 1), (9, 1))}
    check(model, device, ranges, draw={"corners": uniform(-4, 26), "image": uniform(0, 2)})


@pytest.mark.parametrize(("between", "waits"), [("Neg (first)", 1), ("MatMul (first, w)", 2)])
def test_a_count_of_a_count_shares_its_wait_unless_the_work_between_is_heavy(device, between, waits):
    model = make_model(
        f"""(float[n,3] x) => (float[?,3] y) <float zero = {{0}}, int64 head = {{0}}, int64 tail = {{2}}> {{
          a = Gather <axis = 1> (x, head)  mask = Greater (a, zero)  first = Compress <axis = 0> (x, mask)
          mixed = {between}
          b = Gather <axis = 1> (mixed, tail)  again = Greater (b, zero)  y = Compress <axis = 0> (mixed, again)
        }}""",
        w=(3, 3),
    )
    check(model, device, {"x": ((1, 3), (40, 3))})
    assert sum("waits" in step for step in steps_of(ingot.build(model, device=device, shapes={"x": (9, 3)}))) == waits


def test_scatters_of_wide_rows_move_each_row_once(device):
    model = make_model(
        """(float[9,64] x, int64[n,1] i, float[n,64] a, int64[n,1] j, float[n,64] b) => (float[9,64] y) {
          half = ScatterND (x, i, a)  y = ScatterND (half, j, b)
        }"""
    )
    ranges = {"x": ((9, 64),) * 2} | dict.fromkeys("ij", ((1, 1), (6, 1))) | dict.fromkeys("ab", ((1, 64), (6, 64)))
    check(model, device, ranges, draw=dict.fromkeys("ij", integers(-9, 9)), error=0)
    steps = steps_of(ingot.build(model, device=device, shapes={name: ends[1] for name, ends in ranges.items()}))
    assert [step["summary"][:14] for step in steps if "scatter" in step["summary"]] == ["scatter [9, 1]"]


@pytest.mark.parametrize(
    "nodes",
    [
        "start = Squeeze (none)  step = Squeeze (two)  end = Squeeze (count)  all = Range (start, end, step)"
        "  y = Cast <to = 1> (all)",
        "real = Cast <to = 1> (count)  end = Squeeze (real)  y = Range (zero, end, half)",
        "shape = Concat <axis = 0> (length, count)  y = ConstantOfShape (shape)",
        "shape = Concat <axis = 0> (count, length)  open = Equal (shape, minus)  target = Where (open, two, shape)"
        "  y = Expand (x, target)",
        "y = Tile (x, count)",
        "rest = Sub (length, count)  parts = Concat <axis = 0> (count, rest)  first, y = Split (x, parts)",
        "pads = Concat <axis = 0> (count, two)  y = Pad (x, pads)",
        "half_way = Div (length, two)  more = Sub (count, half_way)  less = Neg (more)"
        '  pads = Concat <axis = 0> (more, less, less, more)  square = Einsum <equation = "i,j"> (x, x)'
        "  y = Pad (square, pads, half)",
        "end = Squeeze (length)  start = Squeeze (none)  some = Add (count, two)  step = Squeeze (some)"
        "  all = Range (start, end, step)  y = Cast <to = 1> (all)",
        "step = ReduceMin <keepdims = 0> (x)  end = Mul (step, half)  start = Mul (step, step)"
        "  y = Range (start, end, step)",
        "at = NonZero (mask)  flat = Squeeze (at)  y = Gather (x, flat)",
        "sizes = Add (count, two)  y = Resize (x, , , sizes)",
        "kept = Compress (x, mask)  shape = Concat <axis = 0> (count, minus)  both = Concat <axis = 0> (kept, kept)"
        "  y = Reshape (both, shape)",
    ],
)
def test_extents_computed_from_the_data(device, nodes):
    model = make_model(
        f"""(float[n] x) => (float[] y)
        <float zero = {{0}}, float half = {{0.5}},
         int64[1] none = {{0}}, int64[1] two = {{2}}, int64[1] minus = {{-1}}> {{
          mask = Greater (x, zero)  ones = Cast <to = 7> (mask)  count = ReduceSum (ones)  length = Shape (x)  {nodes}
        }}"""
    )
    model.graph.output[0].type.tensor_type.ClearField("shape")
    (plan,) = check(model, device, {"x": ((30,), (90,))}).describe()["plans"]
    assert sum("waits" in step for step in plan["steps"]) == 1


def test_the_data_may_not_decide_a_rank(device):
    engine = ingot.build(
        make_model("(float[3] x) => (int64[?] y) { at = NonZero (x)  y = Squeeze (at) }"), device=device
    )
    assert engine.run({"x": np.zeros(3, np.float32)})["y"].shape == (0,)
    with pytest.raises(ingot.Error, match="name the axes to drop"):
        engine.run({"x": np.float32([0, 1, 0])})


def test_an_extent_that_nothing_bounds_takes_any_size(device):
    def run(end, total):
        model = make_model(
            f"""(float[50] durations) => (int64[?] y) <int64 zero = {{0}}, int64 one = {{1}}, int64 most = {{9000}}> {{
              sum = ReduceSum <keepdims = 0> (durations)  total = Cast <to = 7> (sum)  clipped = Min (total, most)
              y = Range (zero, {end}, one)
            }}"""
        )
        return ingot.build(model, device=device).run({"durations": np.full(50, total / 50, np.float32)})["y"]

    for total in (4000, 0, -50, 100_000):
        np.testing.assert_array_equal(run("total", total), np.arange(total))
    with pytest.raises(ingot.Error, match=r"'Range_3': .*length to be from 0 to 1073741824, found 107374182400"):
        run("total", 50 * 2**31)
    np.testing.assert_array_equal(run("clipped", 5000), np.arange(5000))


def test_extents_from_the_data_leave_the_other_extents_known(device):
    model = make_model(
        """(float[b,1,6,8] x) => (float[b,1,?,?] y) <float low = {1}, float high = {20}> {
          top = ReduceMax <keepdims = 0> (x)  tall = Mul (top, both)  kept = Clip (tall, low, high)
          wanted = Cast <to = 7> (kept)  front = Shape <end = 2> (x)  sizes = Concat <axis = 0> (front, wanted)
          y = Resize <mode = "linear"> (x, , , sizes)
        }""",
        both=np.float32([3, 50]),
    )
    check(model, device, {"x": ((1, 1, 6, 8), (3, 1, 6, 8))})
    context = ingot.build(model, device=device, shapes={"x": ((1, 1, 6, 8), (2, 1, 6, 8), (3, 1, 6, 8))}).context()
    assert context.output_shapes({"x": (2, 1, 6, 8)}) == {"y": (2, 1, 21, 21)}
