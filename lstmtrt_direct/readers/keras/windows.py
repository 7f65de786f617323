"""NumPy's functions that pad an axis or slide along it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._errors import Unsupported
from ...schema import Value, arrays, ops

_PAD_MODES = ("constant", "reflect", "symmetric", "edge", "wrap")


def pad(x: Value, pad_width: Any, mode: str = "constant", constant_values: float = 0.0) -> Value:
    if mode.lower() not in _PAD_MODES or np.ndim(constant_values):
        raise Unsupported(f"padding is {mode!r} with {constant_values}; use one number, or one of {_PAD_MODES}")
    widths = np.broadcast_to(np.array(pad_width, object), (x.rank, 2)).tolist()
    return arrays.pad(x, dict(enumerate(map(tuple, widths))), mode.lower(), float(constant_values))  # type: ignore[arg-type]


def correlate(a: Value, v: Any, mode: str = "valid") -> Value:
    """Along the last axis, with a constant filter that is no longer than it."""
    if not isinstance(a, Value) or isinstance(v, Value) or np.ndim(v) != 1:
        raise Unsupported("a convolution takes a tensor and then a constant vector; or use sliding_window_view")
    taps = np.asarray(v, np.float32)
    reach = len(taps) - 1
    pads = {"valid": (0, 0), "full": (reach, reach), "same": (len(taps) // 2, reach - len(taps) // 2)}[mode]
    if mode != "full":
        a.builder.sizes.require(a.shape[-1], ">=", len(taps), "NumPy would swap a signal and a longer filter")
    op = ops.Convolve(kernel=taps[None, None], bias=np.zeros(1, np.float32), strides=(1,), dilations=(1,), pads=(pads,))
    y = a.cast("float").reshape(-1, 1, a.shape[-1]).apply(op)
    return y.reshape(*a.shape[:-1], y.shape[-1])


def convolve(a: Value, v: Any, mode: str = "full") -> Value:
    return correlate(a, v if isinstance(v, Value) else np.flip(v), mode)


def apply_along_axis(function: Any, axis: int, x: Value, *args: Any, **kwargs: Any) -> Value:
    """This is how NumPy convolves each row of a batch."""
    if function not in (np.convolve, np.correlate):
        raise Unsupported("apply_along_axis takes np.convolve or np.correlate")
    return FUNCTIONS[function.__name__](x.move(axis, -1), *args, **kwargs).move(-1, axis)


def sliding_window_view(x: Value, window_shape: Any, axis: Any = None) -> Value:
    axes = range(x.rank) if axis is None else [x.axis(each) for each in np.ravel(axis).tolist()]
    for along, length in zip(axes, np.ravel(window_shape).tolist(), strict=True):
        x = arrays.frame(x, length, 1, along).move(along + 1, -1)
    return x


FUNCTIONS: dict[str, Callable[..., Value]] = {
    function.__name__: function for function in (pad, correlate, convolve, apply_along_axis, sliding_window_view)
}
