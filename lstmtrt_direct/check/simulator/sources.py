"""Layers that make values: constants, shapes and ranges."""

from typing import Any

import numpy as np

from ..._errors import Error
from .kernels import Kernel, choose, read_weights, simulates, sizes_of
from .tensors import Array, read_dims


@simulates("CONSTANT", "IConstantLayer")
def _constant(layer: Any) -> Kernel:
    value = read_weights(layer.weights).reshape(tuple(layer.shape))
    return lambda: value


@simulates("SHAPE", "IShapeLayer")
def _shape(layer: Any) -> Kernel:
    return lambda x: x.shape


def _linspace(shape: tuple[int, ...], start: Array, deltas: Array) -> Any:
    if start.ndim != 0 or deltas.shape != (len(shape),):
        raise Error(f"it needs a scalar start and {len(shape)} deltas, not shapes {start.shape} and {deltas.shape}")
    return start + np.tensordot(deltas, np.indices(shape), 1)


@simulates("FILL", "IFillLayer")
def _fill(layer: Any) -> Kernel:
    generate = choose({"LINSPACE": _linspace}, layer.operation)
    # TensorRT logs an error when asked for a setting that an input has replaced.
    is_static = [i >= layer.num_inputs or layer.get_input(i) is None for i in range(3)]
    static_shape = read_dims(layer.shape) if is_static[0] else None
    alpha = np.array(layer.alpha if is_static[1] else 0)
    beta = np.array([layer.beta if is_static[2] else 0])

    def fill(shape: Array | None = None, start: Array | None = None, deltas: Array | None = None) -> Any:
        return generate(
            sizes_of(static_shape, shape), alpha if start is None else start, beta if deltas is None else deltas
        )

    return fill
