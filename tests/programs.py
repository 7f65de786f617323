"""Small programs over x (batch, time, 6), each as schema values and as PyTorch computes it."""

import numpy as np
import pytest

from lstmtrt_direct.schema import Activation, Builder, compose, ops
from lstmtrt_direct.schema.activation import SELU

torch = pytest.importorskip("torch")
F = torch.nn.functional

_rng = np.random.default_rng(0)
MATRIX, TABLE = _rng.standard_normal((6, 5), "float32"), _rng.standard_normal((9, 4), "float32")
KERNEL, BIAS = _rng.standard_normal((4, 3, 3), "float32"), _rng.standard_normal(4, "float32")
UPWARD, PLANAR = _rng.standard_normal((6, 2, 3), "float32"), _rng.standard_normal((4, 1, 3, 2), "float32")
t = torch.from_numpy


def along_time(function):
    """For ops that want (batch, channels, time)."""
    return lambda x: function(x.swap(1, 2) if hasattr(x, "swap") else x.transpose(1, 2))


def convolve(x, stride=1, dilation=1, pads=(0, 0)):
    return x.apply(
        ops.Convolve(kernel=KERNEL, bias=BIAS, strides=(stride,), dilations=(dilation,), pads=(pads,), groups=2)
    )


def pool(x, function, pads):
    return x.apply(ops.Pool(function=function, window=(3,), strides=(2,), pads=(pads,)))


def same(x):
    return compose.same_padding(x.shape[2], 3, 2)


def torch_same(x, value=0.0):
    return F.pad(x, (x.shape[2] % 2, 1), value=value)


ACTIVATIONS = {
    Activation(name="sigmoid"): torch.sigmoid,
    Activation(name="tanh"): torch.tanh,
    Activation(name="relu"): F.relu,
    Activation(name="hard_sigmoid", alpha=1 / 6, beta=0.5): F.hardsigmoid,
    Activation(name="hard_swish", alpha=1 / 6, beta=0.5): F.hardswish,
    Activation(name="clip", alpha=-1, beta=1): F.hardtanh,
    Activation(name="leaky_relu", alpha=0.01): F.leaky_relu,
    Activation(name="elu", alpha=1): F.elu,
    SELU: F.selu,
    Activation(name="softplus"): F.softplus,
    Activation(name="softsign"): F.softsign,
    Activation(name="silu"): F.silu,
    Activation(name="mish"): F.mish,
    Activation(name="gelu"): F.gelu,
    Activation(name="gelu_tanh"): lambda x: F.gelu(x, approximate="tanh"),
    Activation(name="exp"): torch.exp,
}
UNARY = ["neg", "abs", "sign", "erf", "sin", "cos", "floor", "ceil", "round"]
REDUCE = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin, "prod": torch.prod}

PROGRAMS = {
    "activations": (
        lambda x: [(3 * x).activate(each) for each in ACTIVATIONS],
        lambda x: [each(3 * x) for each in ACTIVATIONS.values()],
    ),
    "unary": (
        lambda x: [*(x.unary(name) for name in UNARY), (x * x + 1).unary("log"), (x * x).unary("sqrt")],
        lambda x: [*(getattr(torch, name)(x) for name in UNARY), (x * x + 1).log(), (x * x).sqrt()],
    ),
    "arithmetic": (
        lambda x: [x**2 - x / 3, (x * x) ** 1.5, x // 0.7, x.binary("min", MATRIX[:, 0]).binary("max", -0.5)],
        lambda x: [x**2 - x / 3, (x * x) ** 1.5, x // 0.7, x.minimum(t(MATRIX[:, 0])).clamp(min=-0.5)],
    ),
    "integers": (
        lambda x: [(n := (5 * x).cast("int")) // 3, -n, n.unary("abs"), n.unary("sign"), n.reduce("max", [1])],
        lambda x: [(n := (5 * x).int()) // 3, -n, n.abs(), n.sign(), n.amax(1)],
    ),
    "logic": (
        lambda x: [
            (a := x > 0) & ~(b := x < 1),
            compose.where(a, b, ~b).flip(1),
            a.reduce("max", [1]),
            a.take([1, 0], 2),
        ],
        lambda x: [(a := x > 0) & ~(b := x < 1), torch.where(a, b, ~b).flip(1), a.any(1), a[..., [1, 0]]],
    ),
    "the input itself, twice": (lambda x: [x, x], lambda x: [x, x]),
    "scalar": (
        lambda x: [x.reduce("mean", [0, 1, 2]).unary("abs").activate(Activation(name="tanh"))],
        lambda x: [x.mean().abs().tanh()],
    ),
    "sizes": (
        lambda x: [x / x.shape[1] + compose.arange(x.builder, x.shape[1]).unsqueeze(1) * ((x.shape[1] + 1) // 2)],
        lambda x: [x / x.shape[1] + torch.arange(x.shape[1])[:, None] * ((x.shape[1] + 1) // 2)],
    ),
    "dense": (lambda x: [x @ MATRIX, x @ MATRIX[:, 0]], lambda x: [x @ t(MATRIX), x @ t(MATRIX[:, 0])]),
    "attention": (lambda x: [(x @ x.swap(1, 2)).softmax() @ x], lambda x: [(x @ x.mT).softmax(-1) @ x]),
    "masked softmax": (
        lambda x: [(x - 1e9 * (x < x.reduce("mean", [2], keep=True)).cast("float")).softmax(2)],
        lambda x: [(x - 1e9 * (x < x.mean(2, keepdim=True))).softmax(2)],
    ),
    "reductions": (
        lambda x: [x.reduce(name, [axis]) for name in REDUCE for axis in (1, 2)],
        lambda x: [function(x, axis) for function in REDUCE.values() for axis in (1, 2)],
    ),
    "argmax with ties": (
        lambda x: [x.unary("round").argmax(axis) for axis in (1, 2)],
        lambda x: [x.round().argmax(axis) for axis in (1, 2)],
    ),
    "softmax and norm": (
        lambda x: [x.softmax(1), x.softmax(1, log=True), x.normalize([2], 1e-5), x.normalize([1, 2], 1e-5)],
        lambda x: [x.softmax(1), x.log_softmax(1), F.layer_norm(x, [6]), F.layer_norm(x, x.shape[1:])],
    ),
    "slices": (
        lambda x: [
            x.index(1, -1),
            x.slice(1, 1, -1),
            x.slice(1, -2),
            x.slice(1, 0, 5),
            x.slice(1, 1, None, 2),
            x.flip(1),
        ],
        lambda x: [x[:, -1], x[:, 1:-1], x[:, -2:], x[:, :5], x[:, 1::2], x.flip(1)],
    ),
    "reshapes": (
        lambda x: [
            x.reshape(x.shape[0], -1),
            x.swap(0, 1).reshape(-1, 3),
            (x.reshape(-1, 6) @ MATRIX).reshape(*x.shape[:2], 5),
        ],
        lambda x: [x.flatten(1), x.transpose(0, 1).reshape(-1, 3), x @ t(MATRIX)],
    ),
    "joins": (
        lambda x: [compose.concat([x, x.slice(1, 0, 2), -x], 1), compose.repeat(x, 1, 2), compose.tile(x, 1, 2)],
        lambda x: [torch.cat([x, x[:, :2], -x], 1), x.repeat_interleave(2, 1), x.repeat(1, 2, 1)],
    ),
    "padding": (
        along_time(lambda x: [compose.pad(x, 2, 2, 1, mode, 0.5) for mode in ("constant", "reflect", "edge")]),
        along_time(lambda x: [F.pad(x, (2, 1), value=0.5), F.pad(x, (2, 1), "reflect"), F.pad(x, (2, 1), "replicate")]),
    ),
    "lookups clamp": (
        lambda x: [x.builder.constant(TABLE).take(n := (5 * x).cast("int")), x.take_along(n, 1), x.take([0, 99], 1)],
        lambda x: [t(TABLE)[(n := (5 * x).long()).clamp(0, 8)], x.gather(1, n.clamp(0, x.shape[1] - 1)), x[:, [0, -1]]],
    ),
    "convolutions": (
        along_time(
            lambda x: [convolve(x), convolve(x, 2, 1, (1, 1)), convolve(x, 1, 2, (4, 0)), convolve(x, 2, 1, same(x))]
        ),
        along_time(
            lambda x: [
                F.conv1d(padded, t(KERNEL), t(BIAS), stride, 0, dilation, groups=2)
                for padded, stride, dilation in (
                    (x, 1, 1),
                    (F.pad(x, (1, 1)), 2, 1),
                    (F.pad(x, (4, 0)), 1, 2),
                    (torch_same(x), 2, 1),
                )
            ]
        ),
    ),
    "planar convolution": (
        lambda x: [
            x.unsqueeze(1).apply(
                ops.Convolve(kernel=PLANAR, bias=BIAS, strides=(1, 2), dilations=(1, 1), pads=((1, 1), (0, 0)))
            )
        ],
        lambda x: [F.conv2d(x[:, None], t(PLANAR), t(BIAS), (1, 2), (1, 0))],
    ),
    "transposed convolution": (
        along_time(
            lambda x: [
                x.apply(
                    ops.ConvolveTransposed(
                        kernel=UPWARD, bias=BIAS, strides=(2,), dilations=(1,), crops=(crop,), groups=2
                    )
                )
                for crop in ((1, 1), (0, -1))
            ]
        ),
        along_time(lambda x: [F.conv_transpose1d(x, t(UPWARD), t(BIAS), 2, pad, 1 - pad, groups=2) for pad in (1, 0)]),
    ),
    "pooling": (
        along_time(
            lambda x: [
                pool(x, "max", (1, 1)),
                pool(x, "mean", (0, 0)),
                pool(x, "mean", (1, 1)),
                pool(x, "max", same(x)),
            ]
        ),
        along_time(
            lambda x: [
                F.max_pool1d(x, 3, 2, 1),
                F.avg_pool1d(x, 3, 2),
                F.avg_pool1d(x, 3, 2, 1, count_include_pad=False),
                F.max_pool1d(torch_same(x, -np.inf), 3, 2),
            ]
        ),
    ),
}


def program_model(name):
    builder = Builder()
    outputs = PROGRAMS[name][0](builder.input("x", "float32", ["batch", "time", 6]))
    return builder.finish([("y", each) for each in outputs], source="test")


def program_case(name, batch, time):
    """An input, and PyTorch's outputs for it."""
    x = np.random.default_rng([batch, time]).standard_normal((batch, time, 6), "float32")
    return x, [each.numpy() for each in PROGRAMS[name][1](t(x))]
