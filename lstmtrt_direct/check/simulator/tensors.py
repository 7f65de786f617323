"""Tensors and their types. Narrow floats are held in float32, rounded, so that sums accumulate as on a GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._errors import Error

Array = NDArray[Any]


def _round_to_float16(x: Array) -> Array:
    return np.asarray(x, np.float16).astype(np.float32, order="C")


def _round_to_bfloat16(x: Array) -> Array:
    """Keep the upper half of each float32, rounding ties to even."""
    x = np.asarray(x, np.float32, order="C")
    bits = x.reshape(-1).view(np.uint32)
    rounded = (bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) & np.uint32(0xFFFF0000)
    return np.where(np.isnan(x), x, rounded.view(np.float32).reshape(x.shape))


@dataclass(frozen=True)
class TensorType:
    host: type[np.generic]
    convert: Callable[[Array], Array]


def _exact(dtype: type[np.generic]) -> TensorType:
    return TensorType(dtype, partial(np.asarray, dtype=dtype, order="C"))


TYPES = {
    "FLOAT": _exact(np.float32),
    "HALF": TensorType(np.float16, _round_to_float16),
    "BF16": TensorType(np.float32, _round_to_bfloat16),
    "INT32": _exact(np.int32),
    "INT64": _exact(np.int64),
    "BOOL": _exact(np.bool_),
}


@dataclass(frozen=True, eq=False)
class NetworkTensor:
    name: str
    type: TensorType
    shape: tuple[int, ...]  # As TensorRT infers it; -1 where only a run can tell.

    def accept(self, given: Array) -> Array:
        if given.dtype != self.type.host:
            raise Error(f"input {self.name!r} must be {np.dtype(self.type.host)}, not {given.dtype}")
        self.check_shape(given)
        return self.type.convert(given)

    def check_shape(self, value: Array) -> None:
        if value.ndim != len(self.shape) or any(
            size not in (-1, found) for size, found in zip(self.shape, value.shape)
        ):
            raise Error(f"tensor {self.name!r} has shape {value.shape}, but the network declares {self.shape}")


def read_dims(dims: Any) -> tuple[int, ...] | None:
    """A TensorRT Dims as a tuple, or None where it is unset."""
    # Older releases give a length of -1 for that, on which len() would raise.
    return None if dims is None or dims.__len__() < 0 else tuple(dims)


def read_tensor(tensor: Any) -> NetworkTensor:
    try:
        shape = read_dims(tensor.shape)
    except RuntimeError:  # how newer releases say that there is none
        shape = None
    if shape is None:
        raise Error(f"TensorRT finds no shape for tensor {tensor.name!r}; its log says why")
    if tensor.dtype.name not in TYPES:
        raise Error(f"tensor {tensor.name!r} has type {tensor.dtype.name}; the simulator knows {', '.join(TYPES)}")
    return NetworkTensor(tensor.name, TYPES[tensor.dtype.name], shape)
