"""Activations. All but three are written out in arithmetic, which every release accepts in a loop and fuses."""

import math
from collections.abc import Callable, Sequence

from ...schema import Value, ops
from ...schema.activation import RELU, SIGMOID, TANH, Activation, ActivationName
from ...schema.base import TensorType
from ..network import Network, emits
from .elementwise import unary_layer, with_rank

_NATIVE = {"sigmoid": "SIGMOID", "tanh": "TANH", "relu": "RELU"}
_EXP = Activation(name="exp")


def clipped(x: Value, low: float, high: float) -> Value:
    return x.binary("max", low).binary("min", high)


def _elu(x: Value, alpha: float) -> Value:
    return x.activate(RELU) + alpha * (x.binary("min", 0.0).activate(_EXP) - 1)


def _softplus(x: Value) -> Value:
    return x.activate(RELU) + (1 + (-x.unary("abs")).activate(_EXP)).unary("log")


def _gelu_tanh(x: Value) -> Value:
    return x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).activate(TANH)) / 2


_FORMULAS: dict[ActivationName, Callable[[Value, float, float], Value]] = {
    "linear": lambda x, alpha, beta: x,
    "hard_sigmoid": lambda x, alpha, beta: clipped(alpha * x + beta, 0, 1),
    "hard_swish": lambda x, alpha, beta: x * clipped(alpha * x + beta, 0, 1),
    "clip": clipped,
    "leaky_relu": lambda x, alpha, beta: x.activate(RELU) + alpha * x.binary("min", 0.0),
    "elu": lambda x, alpha, beta: _elu(x, alpha),
    "selu": lambda x, alpha, beta: beta * _elu(x, alpha),
    "softplus": lambda x, alpha, beta: _softplus(x),
    "softsign": lambda x, alpha, beta: x / (1 + x.unary("abs")),
    "silu": lambda x, alpha, beta: x * x.activate(SIGMOID),
    "mish": lambda x, alpha, beta: x * _softplus(x).activate(TANH),
    "gelu": lambda x, alpha, beta: x * (1 + (x / math.sqrt(2)).unary("erf")) / 2,
    "gelu_tanh": lambda x, alpha, beta: _gelu_tanh(x),
}


@emits(ops.Activate)
def activate(net: Network, op: ops.Activate, inputs: Sequence[Value], result: TensorType) -> Value:
    (x,) = inputs
    name = op.activation.name
    if name in _FORMULAS:
        return _FORMULAS[name](net.widened(x), op.activation.alpha, op.activation.beta)
    if name == "exp":
        return unary_layer(net, net.trt.UnaryOperation.EXP, net.widened(x))
    padded = with_rank(x, max(x.rank, 1))
    layer = net.definition.add_activation(net.tensor(padded), getattr(net.trt.ActivationType, _NATIVE[name]))
    return net.result(layer, padded.type, net.dtype(x)).reshape(*x.shape)
