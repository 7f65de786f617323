import numpy as np
import pytest
import torch
import torch.nn.functional as F

import lstmtrt_direct as lt
from lstmtrt_direct.check.simulator import SimulatedNetwork
from tests.check.simulator.networks import Net, configured, normal, trt
from tests.support import assert_matches

X = normal(3, 4, 5)
T = torch.from_numpy


@pytest.fixture
def net():
    return Net()


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("SUM", torch.add),
        ("SUB", torch.sub),
        ("PROD", torch.mul),
        ("DIV", torch.div),
        ("FLOOR_DIV", torch.floor_divide),
        ("MAX", torch.maximum),
        ("MIN", torch.minimum),
        ("GREATER", torch.gt),
        ("LESS", torch.lt),
        ("EQUAL", torch.eq),
    ],
)
def test_elementwise_broadcasts(net, op, expected):
    other = X[:1, :, 2:3].copy()
    assert_matches(net.run(net.binary(op, net.input(X), net.constant(other))), expected(T(X), T(other)).numpy())


@pytest.mark.parametrize(("op", "expected"), [("DIV", [3, -3, -3, 3]), ("FLOOR_DIV", [3, -4, -4, 3])])
def test_integer_division(net, op, expected):
    y = net.run(net.binary(op, net.input(np.int32([7, -7, 7, -7])), net.input(np.int32([2, 2, -2, -2]))))
    assert y.dtype == np.int32
    assert y.tolist() == expected


@pytest.mark.parametrize(
    "op",
    [
        "EXP",
        "LOG",
        "SQRT",
        "ABS",
        "NEG",
        "SIN",
        "COS",
        "TAN",
        "SINH",
        "COSH",
        "ASIN",
        "ACOS",
        "ATAN",
        "ASINH",
        "ATANH",
        "CEIL",
        "FLOOR",
        "ERF",
        "SIGN",
        "ROUND",
    ],
)
def test_unary(net, op):
    x = np.float32([0.1, 0.5, 0.75])
    y = net.run(net.add_unary(net.input(x), getattr(trt.UnaryOperation, op)))
    assert_matches(y, getattr(torch, op.lower())(T(x)).numpy())


@pytest.mark.parametrize(
    ("kind", "settings", "expected"),
    [
        ("RELU", {}, F.relu),
        ("SIGMOID", {}, torch.sigmoid),
        ("TANH", {}, torch.tanh),
        ("LEAKY_RELU", {"alpha": 0.3}, lambda x: F.leaky_relu(x, 0.3)),
        ("ELU", {"alpha": 0.7}, lambda x: F.elu(x, 0.7)),
        ("SELU", {"alpha": 1.6732632, "beta": 1.050701}, F.selu),
        ("SOFTSIGN", {}, F.softsign),
        ("SOFTPLUS", {"alpha": 0.5, "beta": 2}, lambda x: F.softplus(x, 2)),
        ("CLIP", {"alpha": -0.5, "beta": 1}, lambda x: x.clamp(-0.5, 1)),
        ("HARD_SIGMOID", {"alpha": 1 / 6, "beta": 0.5}, F.hardsigmoid),
        ("SCALED_TANH", {"alpha": 2, "beta": 3}, lambda x: 2 * torch.tanh(3 * x)),
        ("THRESHOLDED_RELU", {"alpha": 1}, lambda x: F.threshold(x, 1, 0)),
        ("GELU_ERF", {}, F.gelu),
        ("GELU_TANH", {}, lambda x: F.gelu(x, approximate="tanh")),
    ],
)
def test_activation(net, kind, settings, expected):
    layer = configured(net.add_activation(net.input(3 * X), getattr(trt.ActivationType, kind)), **settings)
    assert_matches(net.run(layer), expected(T(3 * X)).numpy())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int32", "int64", "bool"])
def test_cast_there_and_back_rounds_as_torch(net, dtype):
    x = np.float32([0, 1.00390625, 1.01171875, -2.7, 70000.5, 1e-3, *normal(50)])
    narrow = net.add_cast(net.input(x), getattr(trt, dtype)).get_output(0)
    y = net.run(net.add_cast(narrow, trt.float32))
    np.testing.assert_array_equal(y, T(x).to(getattr(torch, dtype)).float().numpy())


def test_half_products_accumulate_in_float32(net):
    ones = np.ones((1, 4096), np.float16)  # A running sum in fp16 would stop at 2048.
    none, transpose = trt.MatrixOperation.NONE, trt.MatrixOperation.TRANSPOSE
    y = net.run(net.add_matrix_multiply(net.input(ones), none, net.constant(ones), transpose))
    assert (y.dtype, y.tolist()) == (np.float16, [[4096]])


def test_matrix_multiply_transposes_and_broadcasts(net):
    w, transpose = normal(1, 6, 4), trt.MatrixOperation.TRANSPOSE
    y = net.run(net.add_matrix_multiply(net.input(X), transpose, net.constant(w), transpose))
    assert_matches(y, np.einsum("bki,jk->bij", X, w[0]))


def test_select_and_concatenate(net):
    x = net.input(X)
    zero = net.constant([[[0]]], np.float32)
    positive = net.add_select(net.binary("GREATER", x, zero), x, zero).get_output(0)
    y = net.run(configured(net.add_concatenation([x, positive]), axis=1))
    assert_matches(y, np.concatenate([X, X.clip(0)], 1))


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize(
    ("op", "expected"), [("SUM", np.sum), ("PROD", np.prod), ("MAX", np.max), ("MIN", np.min), ("AVG", np.mean)]
)
def test_reduce(net, op, expected, keep):
    y = net.run(net.add_reduce(net.input(X), getattr(trt.ReduceOperation, op), 0b101, keep))
    assert_matches(y, expected(X, (0, 2), keepdims=keep))


@pytest.mark.parametrize(("op", "k", "indices"), [("MAX", 1, [1]), ("MAX", 3, [1, 3, 4]), ("MIN", 2, [0, 2])])
def test_top_k_breaks_ties_by_lowest_index(net, op, k, indices):
    x = np.float32([[1, 5, 1, 5, 2]])
    layer = net.add_topk(net.input(x), getattr(trt.TopKOperation, op), k, 0b10)
    assert_matches(net.run(layer, layer.get_output(1)), (x[:, indices], np.int32([indices])))


def test_softmax(net):
    assert_matches(net.run(configured(net.add_softmax(net.input(99 * X)), axes=0b10)), T(99 * X).softmax(1).numpy())


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"first_transpose": (2, 0, 1)}, X.transpose(2, 0, 1)),
        ({"reshape_dims": (0, -1)}, X.reshape(3, 20)),
        (
            {"first_transpose": (1, 0, 2), "reshape_dims": (0, 15), "second_transpose": (1, 0)},
            X.swapaxes(0, 1).reshape(4, 15).T,
        ),
    ],
)
def test_shuffle(net, settings, expected):
    assert_matches(net.run(configured(net.add_shuffle(net.input(X)), **settings)), expected)


def test_shuffle_to_a_scalar_and_to_an_empty_dynamic_shape(net):
    scalar = configured(net.add_shuffle(net.input(np.float32([2]))), reshape_dims=())
    empty = configured(net.add_shuffle(net.input(normal(2, 0), dynamic=True)), zero_is_placeholder=False)
    empty.set_input(1, net.add_shape(net.input(normal(0, 7), dynamic=True)).get_output(0))
    assert [y.shape for y in net.run(scalar, empty)] == [(), (0, 7)]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("mode", "start", "size", "stride", "expected"),
    [
        ("STRICT_BOUNDS", 1, 2, 2, [2, 4]),
        ("STRICT_BOUNDS", 3, 4, -1, [4, 3, 2, 1]),
        ("STRICT_BOUNDS", 2, 3, 0, [3, 3, 3]),
        ("STRICT_BOUNDS", 4, 0, 1, []),
        ("FILL", -2, 8, 1, [0, 0, 1, 2, 3, 4, 0, 0]),
        ("CLAMP", -2, 8, 1, [1, 1, 1, 2, 3, 4, 4, 4]),
        ("REFLECT", -2, 10, 1, [3, 2, 1, 2, 3, 4, 3, 2, 1, 2]),
        ("WRAP", -2, 8, 1, [3, 4, 1, 2, 3, 4, 1, 2]),
    ],
)
def test_slice(net, mode, start, size, stride, expected, dynamic):
    settings = [(1, start), (1, size), (1, stride)]
    layer = net.add_slice(net.input(np.float32([[9] * 4, [1, 2, 3, 4]])), *settings)
    layer.mode = getattr(trt.SampleMode, mode)
    for i, setting in enumerate(settings if dynamic else [], 1):
        layer.set_input(i, net.constant(setting, np.int64))
    assert net.run(layer).tolist() == [expected]


def test_slice_fills_with_a_given_value(net):
    layer = configured(net.add_slice(net.input(np.float32([1, 2])), (-1,), (4,), (1,)), mode=trt.SampleMode.FILL)
    layer.set_input(4, net.constant(7, np.float32))
    assert net.run(layer).tolist() == [7, 1, 2, 7]


def test_gather(net):
    x, rows, elements = net.input(X), np.int32([[3, 0], [1, 1]]), np.int64([[[3, 0]], [[1, 2]]])
    by_element = configured(net.add_gather_v2(x, net.input(elements), trt.GatherMode.ELEMENT), axis=1)
    got = net.run(net.add_gather(x, net.input(rows), 1), by_element)
    assert_matches(got, (X[:, rows], T(X).gather(1, T(elements)).numpy()))


def test_linspace(net):
    static = configured(net.add_fill((3,), trt.FillOperation.LINSPACE, trt.float32), alpha=1.0, beta=0.5)
    dynamic = net.add_fill((1, 1), trt.FillOperation.LINSPACE, trt.int32)
    dynamic.set_input(0, net.add_shape(net.input(normal(2, 3), dynamic=True)).get_output(0))
    dynamic.set_input(1, net.constant(5, np.int32))
    dynamic.set_input(2, net.constant([10, -1], np.int32))
    assert [y.tolist() for y in net.run(static, dynamic)] == [[1, 1.5, 2], [[5, 4, 3], [15, 14, 13]]]


WINDOWS = [(1, (1, 1), (1, 1)), (2, (2, 1), (1, 2)), (4, (2, 3), (2, 1))]
PADDING = {"pre_padding": (1, 0), "post_padding": (2, 1)}


@pytest.mark.parametrize(("groups", "stride", "dilation"), WINDOWS)
def test_convolution(net, groups, stride, dilation):
    x, w, b = normal(2, 4, 7, 8), normal(8, 4 // groups, 3, 2), normal(8)
    layer = net.add_convolution_nd(net.input(x), 8, (3, 2), w, b)
    configured(layer, num_groups=groups, stride_nd=stride, dilation_nd=dilation, **PADDING)
    assert_matches(net.run(layer), F.conv2d(F.pad(T(x), (0, 1, 1, 2)), T(w), T(b), stride, 0, dilation, groups).numpy())


@pytest.mark.parametrize(("groups", "stride", "dilation"), WINDOWS)
def test_deconvolution(net, groups, stride, dilation):
    x, w = normal(2, 4, 5, 6), normal(4, 8 // groups, 3, 2)
    layer = net.add_deconvolution_nd(net.input(x), 8, (3, 2), w)
    configured(layer, num_groups=groups, stride_nd=stride, dilation_nd=dilation, **PADDING)
    full = F.conv_transpose2d(T(x), T(w), None, stride, 0, 0, groups, dilation)
    assert_matches(net.run(layer), full[..., 1:-2, :-1].numpy())


@pytest.mark.parametrize(
    ("kind", "excludes", "expected"),
    [
        ("MAX", True, F.max_pool2d),
        ("AVERAGE", False, F.avg_pool2d),
        ("AVERAGE", True, lambda *arguments: F.avg_pool2d(*arguments, count_include_pad=False)),
    ],
)
def test_pooling(net, kind, excludes, expected):
    x = normal(2, 3, 7, 6) - 2
    layer = net.add_pooling_nd(net.input(x), getattr(trt.PoolingType, kind), (3, 2))
    configured(layer, stride_nd=(2, 1), padding_nd=(1, 1), average_count_excludes_padding=excludes)
    assert_matches(net.run(layer), expected(T(x), (3, 2), (2, 1), (1, 1)).numpy())


def test_thousands_of_layers_need_no_recursion(net):
    x, one = net.input(np.int32(0)), net.constant(1, np.int32)
    for _ in range(3000):
        x = net.binary("SUM", x, one)
    assert net.run(x) == 3000


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda net, x: net.add_gather(x, net.input(np.int32([3])), 0), "indices 3 to 3 of an axis of size 3"),
        (lambda net, x: net.add_gather(x, net.input(np.int32([-1])), 0), "indices -1 to -1"),
        (lambda net, x: net.add_slice(x, (0, 0, 3), (1, 1, 3), (1, 1, 1)), "indices 3 to 5 of an axis of size 5"),
        (lambda net, x: net.add_elementwise(x, net.input(normal(5)), trt.ElementWiseOperation.SUM), "no shape"),
        (lambda net, x: net.add_elementwise(x, net.input(normal(2, 4, 5)), trt.ElementWiseOperation.SUM), "broadcast"),
        (lambda net, x: net.add_topk(x, trt.TopKOperation.MAX, 6, 0b100), "k is 6"),
        (lambda net, x: net.add_einsum([x], "abc->a"), "does not know EINSUM layers"),
        (lambda net, x: net.add_fill((2,), trt.FillOperation.RANDOM_NORMAL, trt.float32), "RANDOM_NORMAL"),
    ],
)
def test_refusals_name_the_layer(net, make, message):
    layer = configured(make(net, net.input(X, dynamic=True)), name="culprit")
    with pytest.raises(lt.Error, match=f"layer 'culprit': .*{message}"):
        net.run(layer)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [({}, "takes the inputs"), ({"x0": X.astype(float)}, "must be float32"), ({"x0": X[0]}, "declares")],
)
def test_inputs_are_checked(net, feeds, message):
    net.mark_output(net.add_identity(net.input(X)).get_output(0))
    with pytest.raises(lt.Error, match=message):
        SimulatedNetwork(trt, net.network).run(feeds)
