"""Activation functions, softmax and dropout."""

from collections.abc import Callable

from ...._errors import Unsupported
from ....schema import Activation, Value, compose
from ....schema.activation import RELU, SELU, SIGMOID, TANH
from ..context import Context
from ..table import Group
from .arithmetic import register_unary

op = Group("Activations")

TRAINING_ADVICE = "it was recorded in training mode; call eval() before tracing or exporting"
_SOFTPLUS = Activation(name="softplus")


def _plain(activation: Activation) -> Callable[[Value], Value]:
    return lambda x: x.activate(activation)


_FORMULAS: dict[str, Callable[[Value], Value]] = {
    "hardsigmoid": _plain(Activation(name="hard_sigmoid", alpha=1 / 6, beta=0.5)),
    "hardswish": _plain(Activation(name="hard_swish", alpha=1 / 6, beta=0.5)),
    "log_sigmoid": lambda x: -(-x).activate(_SOFTPLUS),
    "mish": _plain(Activation(name="mish")),
    "relu6": _plain(Activation(name="clip", alpha=0, beta=6)),
    "selu": _plain(SELU),
    "sigmoid": _plain(SIGMOID),
    "silu": _plain(Activation(name="silu")),
    "tanh": _plain(TANH),
}
for _name, _formula in _FORMULAS.items():
    register_unary(op, _name, _formula, floats=True)


@op("relu")
def relu(cx: Context, x: Value) -> Value:
    return x.activate(RELU) if x.kind == "float" else x.binary("max", 0)


@op("leaky_relu")
def leaky_relu(cx: Context, x: Value, negative_slope: float = 0.01) -> Value:
    return x.activate(Activation(name="leaky_relu", alpha=negative_slope))


@op("prelu")
def prelu(cx: Context, x: Value, weight: Value) -> Value:
    slope = weight.reshape(-1, *[1] * (x.rank - 2)) if x.rank > 1 else weight.reshape()
    return compose.where(x > 0, x, x * slope)


@op("rrelu")
def rrelu(
    cx: Context, x: Value, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, generator: None = None
) -> Value:
    if training:
        raise Unsupported(TRAINING_ADVICE)
    return leaky_relu(cx, x, (lower + upper) / 2)


@op("elu")
def elu(cx: Context, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    if (scale, input_scale) == (1, 1):
        return x.activate(Activation(name="elu", alpha=alpha))
    return compose.where(x > 0, x, elu(cx, x * input_scale, alpha)) * scale


@op("celu")
def celu(cx: Context, x: Value, alpha: float = 1) -> Value:
    return elu(cx, x / alpha) * alpha if alpha > 0 else compose.where(x > 0, x, (_exp(x / alpha) - 1) * alpha)


def _exp(x: Value) -> Value:
    return x.activate(Activation(name="exp"))


@op("gelu")
def gelu(cx: Context, x: Value, *, approximate: str = "none") -> Value:
    return x.activate(Activation(name="gelu_tanh" if approximate == "tanh" else "gelu"))


@op("hardtanh")
def hardtanh(cx: Context, x: Value, min_val: float = -1, max_val: float = 1) -> Value:
    return x.cast("float").activate(Activation(name="clip", alpha=min_val, beta=max_val)).cast(x.kind)


@op("softplus")
def softplus(cx: Context, x: Value, beta: float = 1, threshold: float = 20) -> Value:
    if beta == 1 and threshold >= 20:  # past 20 the two branches are the same float
        return x.activate(_SOFTPLUS)
    return compose.where(x * beta > threshold, x, (x * beta).activate(_SOFTPLUS) / beta)


@op("threshold")
def threshold(cx: Context, x: Value, threshold: Value, value: Value) -> Value:
    return compose.where(x > threshold, x, value.cast(x.kind))


@op("hardshrink")
def hardshrink(cx: Context, x: Value, lambd: float = 0.5) -> Value:
    return compose.where(x.unary("abs") > lambd, x, 0.0)


@op("softshrink")
def softshrink(cx: Context, x: Value, lambd: float = 0.5) -> Value:
    return x - hardtanh(cx, x, -lambd, lambd)


@op("glu")
def glu(cx: Context, x: Value, dim: int = -1) -> Value:
    half = x.shape[x.axis(dim)] // 2
    cx.sizes.same(2 * half, x.shape[dim], "the size that glu halves, and twice its half,")
    return x.narrow(dim, 0, half) * x.narrow(dim, half, half).activate(SIGMOID)


@op("softmax", "_softmax", "special_softmax")
def softmax(cx: Context, x: Value, dim: int, dtype: object = None) -> Value:
    return x.cast("float").softmax(dim)


@op("log_softmax", "_log_softmax", "special_log_softmax")
def log_softmax(cx: Context, x: Value, dim: int, dtype: object = None) -> Value:
    return x.cast("float").softmax(dim, log=True)


@op("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout", sharing="view")
def dropout(cx: Context, x: Value, p: float, train: bool) -> Value:
    if train and p:
        raise Unsupported(f"it is random: training=True is passed to it, or {TRAINING_ADVICE}")
    return x
