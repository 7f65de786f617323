"""Activation functions, each with its own slope and offset."""

import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from .base import Frozen, NDArray

ActivationName: TypeAlias = Literal[
    "linear", "sigmoid", "tanh", "relu", "hard_sigmoid", "hard_swish", "clip", "leaky_relu", "elu", "selu",
    "softplus", "softsign", "silu", "mish", "gelu", "gelu_tanh", "exp",
]  # fmt: skip

erf = np.vectorize(math.erf, otypes=["float64"])


def _sigmoid(x: NDArray) -> NDArray:
    return np.asarray(np.exp(-np.logaddexp(0, -x)))


_FORMULAS: dict[ActivationName, Callable[[NDArray, float, float], NDArray]] = {
    "linear": lambda x, alpha, beta: x,
    "sigmoid": lambda x, alpha, beta: _sigmoid(x),
    "tanh": lambda x, alpha, beta: np.tanh(x),
    "relu": lambda x, alpha, beta: np.maximum(x, 0),
    "hard_sigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "hard_swish": lambda x, alpha, beta: x * np.clip(alpha * x + beta, 0, 1),
    "clip": lambda x, alpha, beta: np.clip(x, alpha, beta),
    "leaky_relu": lambda x, alpha, beta: np.where(x > 0, x, alpha * x),
    "elu": lambda x, alpha, beta: np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0))),
    "selu": lambda x, alpha, beta: beta * np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0))),
    "softplus": lambda x, alpha, beta: np.logaddexp(0, x),
    "softsign": lambda x, alpha, beta: x / (1 + np.abs(x)),
    "silu": lambda x, alpha, beta: x * _sigmoid(x),
    "mish": lambda x, alpha, beta: x * np.tanh(np.logaddexp(0, x)),
    "gelu": lambda x, alpha, beta: x * (1 + erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x, alpha, beta: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "exp": lambda x, alpha, beta: np.exp(x),
}


class Activation(Frozen):
    """One of the formulas above. Only some use `alpha` and `beta`."""

    name: ActivationName
    alpha: float = 0.0
    beta: float = 0.0

    def __call__(self, x: NDArray) -> NDArray:
        return _FORMULAS[self.name](x, self.alpha, self.beta)

    def __str__(self) -> str:
        return f"{self.name}({self.alpha:.4g}, {self.beta:.4g})" if self.alpha or self.beta else self.name


SIGMOID = Activation(name="sigmoid")
TANH = Activation(name="tanh")
RELU = Activation(name="relu")
SELU = Activation(name="selu", alpha=1.6732632423543772, beta=1.0507009873554805)
