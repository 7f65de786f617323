"""Layers that work element by element."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._errors import Error
from .kernels import Kernel, check_same_rank, choose, simulates
from .tensors import Array

_erf = np.vectorize(math.erf, otypes=[np.float32])


def _floor_divide(a: Array, b: Array) -> Any:
    if a.dtype.kind == "f":
        return np.floor(a / b)
    if not b.all():
        raise Error("it divides an integer by zero")
    return a // b


def _divide(a: Array, b: Array) -> Any:
    if a.dtype.kind == "f":
        return a / b
    return np.sign(a) * np.sign(b) * _floor_divide(np.abs(a), np.abs(b))  # Integers round toward zero.


_BINARY: dict[str, Kernel] = {
    "SUM": np.add,
    "SUB": np.subtract,
    "PROD": np.multiply,
    "DIV": _divide,
    "FLOOR_DIV": _floor_divide,
    "POW": np.power,
    "MAX": np.maximum,
    "MIN": np.minimum,
    "AND": np.logical_and,
    "OR": np.logical_or,
    "XOR": np.logical_xor,
    "EQUAL": np.equal,
    "GREATER": np.greater,
    "LESS": np.less,
}

_UNARY: dict[str, Kernel] = {
    "EXP": np.exp,
    "LOG": np.log,
    "SQRT": np.sqrt,
    "RECIP": np.reciprocal,
    "ABS": np.abs,
    "NEG": np.negative,
    "SIN": np.sin,
    "COS": np.cos,
    "TAN": np.tan,
    "SINH": np.sinh,
    "COSH": np.cosh,
    "ASIN": np.arcsin,
    "ACOS": np.arccos,
    "ATAN": np.arctan,
    "ASINH": np.arcsinh,
    "ACOSH": np.arccosh,
    "ATANH": np.arctanh,
    "CEIL": np.ceil,
    "FLOOR": np.floor,
    "ROUND": np.rint,
    "SIGN": np.sign,
    "ERF": _erf,
    "NOT": np.logical_not,
    "ISINF": np.isinf,
    "ISNAN": np.isnan,
}

_ACTIVATIONS: dict[str, Callable[[Array, float, float], Any]] = {
    "RELU": lambda x, alpha, beta: np.maximum(x, 0),
    "SIGMOID": lambda x, alpha, beta: 1 / (1 + np.exp(-x)),
    "TANH": lambda x, alpha, beta: np.tanh(x),
    "LEAKY_RELU": lambda x, alpha, beta: np.where(x >= 0, x, alpha * x),
    "ELU": lambda x, alpha, beta: np.where(x >= 0, x, alpha * np.expm1(x)),
    "SELU": lambda x, alpha, beta: beta * np.where(x > 0, x, alpha * np.expm1(x)),
    "SOFTSIGN": lambda x, alpha, beta: x / (1 + np.abs(x)),
    "SOFTPLUS": lambda x, alpha, beta: alpha * np.logaddexp(beta * x, 0),
    "CLIP": lambda x, alpha, beta: np.maximum(alpha, np.minimum(beta, x)),
    "HARD_SIGMOID": lambda x, alpha, beta: np.maximum(0, np.minimum(1, alpha * x + beta)),
    "SCALED_TANH": lambda x, alpha, beta: alpha * np.tanh(beta * x),
    "THRESHOLDED_RELU": lambda x, alpha, beta: np.where(x > alpha, x, 0),
    "GELU_ERF": lambda x, alpha, beta: x / 2 * (1 + _erf(x / math.sqrt(2))),
    "GELU_TANH": lambda x, alpha, beta: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
}


@simulates("IDENTITY", "IIdentityLayer")
@simulates("CAST", "ICastLayer")
def _cast(layer: Any) -> Kernel:
    return lambda x: x  # Every result is converted to its tensor's type anyway.


@simulates("ELEMENTWISE", "IElementWiseLayer")
def _elementwise(layer: Any) -> Kernel:
    operation = choose(_BINARY, layer.op)

    def elementwise(a: Array, b: Array) -> Any:
        if a.ndim != b.ndim:
            check_same_rank(a, b)
        return operation(a, b)

    return elementwise


@simulates("UNARY", "IUnaryLayer")
def _unary(layer: Any) -> Kernel:
    return choose(_UNARY, layer.op)


@simulates("ACTIVATION", "IActivationLayer")
def _activation(layer: Any) -> Kernel:
    function, alpha, beta = choose(_ACTIVATIONS, layer.type), layer.alpha, layer.beta
    return lambda x: function(x, alpha, beta)


@simulates("SELECT", "ISelectLayer")
def _select(layer: Any) -> Kernel:
    def select(condition: Array, then: Array, otherwise: Array) -> Array:
        check_same_rank(condition, then, otherwise)
        return np.where(condition, then, otherwise)

    return select
