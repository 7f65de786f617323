"""Layers that move values without changing them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._errors import Error
from .kernels import Kernel, check_same_rank, choose, simulates, sizes_of
from .tensors import Array, read_dims


@simulates("SHUFFLE", "IShuffleLayer")
def _shuffle(layer: Any) -> Kernel:
    first, second = tuple(layer.first_transpose), tuple(layer.second_transpose)  # Always 8 long.
    static_dims = read_dims(layer.reshape_dims) if layer.num_inputs == 1 else None
    zero_is_placeholder = layer.zero_is_placeholder

    def shuffle(x: Array, dynamic_dims: Array | None = None) -> Array:
        x = x.transpose(first[: x.ndim])
        if static_dims is not None or dynamic_dims is not None:
            dims = sizes_of(static_dims, dynamic_dims)
            if min(dims, default=0) < -1:
                raise Error(f"it cannot reshape to {dims}")
            if zero_is_placeholder and 0 in dims:
                dims = tuple(size or x.shape[axis] for axis, size in enumerate(dims))
            x = x.reshape(dims)
        return x.transpose(second[: x.ndim])

    return shuffle


@simulates("CONCATENATION", "IConcatenationLayer")
def _concatenation(layer: Any) -> Kernel:
    axis = layer.axis
    return lambda *parts: np.concatenate(parts, axis)


def _refuse_outside(indices: Array, size: int) -> Array:
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        raise Error(f"it reads indices {indices.min()} to {indices.max()} of an axis of size {size}")
    return indices


def _reflect(indices: Array, size: int) -> Array:
    period = max(2 * size - 2, 1)
    return np.asarray(np.minimum(indices % period, -indices % period))


# Where each mode reads for an index that may lie outside the axis.
_SAMPLE_MODES: dict[str, Callable[[Array, int], Array] | None] = {
    "DEFAULT": _refuse_outside,
    "STRICT_BOUNDS": _refuse_outside,
    "WRAP": lambda indices, size: indices % size,
    "CLAMP": lambda indices, size: np.clip(indices, 0, size - 1),
    "REFLECT": _reflect,
    "FILL": None,
}


def _as_view(start: int, count: int, stride: int, size: int) -> slice | None:
    """The Python slice that reads these positions, if there is one."""
    last = start + (count - 1) * stride
    if count > 0 and stride > 0 and start >= 0 and last < size:
        return slice(start, last + 1, stride)
    return None


def _sample_with_fill(x: Array, positions: list[Array], fill: Array | None) -> Array:
    result = np.full([len(indices) for indices in positions], 0 if fill is None else fill.item(), x.dtype)
    inside = [(indices >= 0) & (indices < size) for indices, size in zip(positions, x.shape)]
    result[np.ix_(*inside)] = x[np.ix_(*(indices[keep] for indices, keep in zip(positions, inside)))]
    return result


@simulates("SLICE", "ISliceLayer")
def _slice(layer: Any) -> Kernel:
    if layer.num_inputs > 5 or (hasattr(layer, "axes") and read_dims(layer.axes)):
        raise Error("the simulator does not know slices of chosen axes; give a start, size and stride for every axis")
    locate = choose(_SAMPLE_MODES, layer.mode)
    static_starts, static_counts, static_strides = (
        read_dims(getattr(layer, setting)) if i >= layer.num_inputs or layer.get_input(i) is None else None
        for i, setting in enumerate(("start", "shape", "stride"), 1)
    )

    def sample(
        x: Array,
        start: Array | None = None,
        count: Array | None = None,
        stride: Array | None = None,
        fill: Array | None = None,
    ) -> Array:
        starts, counts = sizes_of(static_starts, start), sizes_of(static_counts, count)
        strides = sizes_of(static_strides, stride)
        if not len(starts) == len(counts) == len(strides) == x.ndim or min(counts, default=0) < 0:
            raise Error(f"start {starts}, size {counts} and stride {strides} do not suit shape {x.shape}")
        views: tuple[Any, ...] = tuple(map(_as_view, starts, counts, strides, x.shape))
        if None not in views:
            return np.asarray(x[views])
        if 0 in counts:
            return np.empty(counts, x.dtype)
        positions = [first + step * np.arange(n) for first, n, step in zip(starts, counts, strides)]
        if locate is None:
            return _sample_with_fill(x, positions, fill)
        for axis, (view, indices) in enumerate(zip(views, positions)):
            x = x[(slice(None),) * axis + (view or locate(indices, x.shape[axis]),)]
        return x

    return sample


def _gather_elements(x: Array, indices: Array, axis: int) -> Array:
    check_same_rank(x, indices)
    if any(wanted > size for i, (wanted, size) in enumerate(zip(indices.shape, x.shape)) if i != axis):
        raise Error(f"indices of shape {indices.shape} reach outside data of shape {x.shape}")
    covered = tuple(slice(None if i == axis else size) for i, size in enumerate(indices.shape))
    return np.take_along_axis(x[covered], indices, axis)  # Cropped first, because NumPy would broadcast.


@simulates("GATHER", "IGatherLayer")
def _gather(layer: Any) -> Kernel:
    if layer.num_elementwise_dims:
        raise Error("the simulator does not know gathers with elementwise dimensions")
    modes: dict[str, Kernel] = {"DEFAULT": np.take, "ELEMENT": _gather_elements}
    take, axis = choose(modes, layer.mode), layer.axis
    return lambda x, indices: take(x, _refuse_outside(indices, x.shape[axis]), axis)
