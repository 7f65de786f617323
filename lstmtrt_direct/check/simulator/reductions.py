"""Layers that combine the values along an axis: products, reductions, running sums, top-k and softmax."""

from typing import Any

import numpy as np

from ..._errors import Error
from .kernels import Kernel, check_same_rank, choose, simulates
from .tensors import Array

_MAX_K = 3840
_REDUCTIONS: dict[str, Kernel] = {"SUM": np.sum, "PROD": np.prod, "MAX": np.max, "MIN": np.min, "AVG": np.mean}


def _axes(mask: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(mask.bit_length()) if mask >> axis & 1)


def _one_axis(mask: int) -> int:
    axes = _axes(mask)
    if len(axes) != 1:
        raise Error(f"it works along one axis, not {axes}")
    return axes[0]


@simulates("MATRIX_MULTIPLY", "IMatrixMultiplyLayer")
def _matrix_multiply(layer: Any) -> Kernel:
    transposes = {"NONE": False, "TRANSPOSE": True}
    transpose_a, transpose_b = choose(transposes, layer.op0), choose(transposes, layer.op1)

    def multiply(a: Array, b: Array) -> Any:
        check_same_rank(a, b)
        if a.ndim < 2:
            raise Error(f"it multiplies matrices, not shapes {a.shape} and {b.shape}")
        return (a.swapaxes(-1, -2) if transpose_a else a) @ (b.swapaxes(-1, -2) if transpose_b else b)

    return multiply


@simulates("REDUCE", "IReduceLayer")
def _reduce(layer: Any) -> Kernel:
    reduction, axes, keep_dims = choose(_REDUCTIONS, layer.op), _axes(layer.axes), layer.keep_dims
    return lambda x: reduction(x, axis=axes, keepdims=keep_dims)


@simulates("CUMULATIVE", "ICumulativeLayer")
def _cumulative(layer: Any) -> Kernel:
    accumulate, exclusive, reverse = choose({"SUM": np.cumsum}, layer.op), layer.exclusive, layer.reverse

    def cumulative(x: Array, axis: Array) -> Any:
        flipped = int(axis) if reverse else ()
        sums = np.flip(accumulate(np.flip(x, flipped), int(axis)), flipped)
        return sums - x if exclusive else sums

    return cumulative


@simulates("TOPK", "ITopKLayer")
def _top_k(layer: Any) -> Kernel:
    largest, axis = choose({"MAX": True, "MIN": False}, layer.op), _one_axis(layer.axes)
    static_k = layer.k if layer.num_inputs == 1 else 0

    def top_k(x: Array, dynamic_k: Array | None = None) -> tuple[Array, Array]:
        k = static_k if dynamic_k is None else int(dynamic_k)
        if not 0 <= k <= min(x.shape[axis], _MAX_K):
            raise Error(f"k is {k} on an axis of size {x.shape[axis]}; it may exceed neither that nor {_MAX_K}")
        descending = -x if x.dtype.kind == "f" else ~x  # Negating the lowest integer would overflow.
        keys = descending if largest else x
        if k == 1:
            indices = np.argmin(keys, axis, keepdims=True)
        else:
            indices = np.argsort(keys, axis, kind="stable").take(np.arange(k), axis)
        return np.take_along_axis(x, indices, axis), indices

    return top_k


@simulates("SOFTMAX", "ISoftMaxLayer")
def _softmax(layer: Any) -> Kernel:
    axis = _one_axis(layer.axes)

    def softmax(x: Array) -> Any:
        powers = x - x.max(axis, keepdims=True)
        np.exp(powers, out=powers)
        return np.divide(powers, powers.sum(axis, keepdims=True), out=powers)

    return softmax
