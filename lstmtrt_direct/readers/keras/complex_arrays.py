"""NumPy's functions on complex tensors, and the Fourier transforms that make them."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..._errors import Unsupported
from ...schema import Value, arrays
from ...schema.arrays import Complex
from .nests import leaves, map_leaves


def _complex(*items: Any) -> list[Complex]:
    builder = next(each.builder for each in leaves(list(items)) if isinstance(each, Value | Complex))
    return [Complex.of(builder, each) for each in items]


def _unary(function: Callable[[Complex], Any]) -> Callable[..., Any]:
    return lambda x: function(*_complex(x))


def _binary(function: Callable[[Any, Any], Complex]) -> Callable[..., Complex]:
    return lambda x1, x2: function(_complex(x1, x2)[0], x2)


def _transform(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, n=None, axis=-1, norm=None: function(x, n, axis, norm)


# These take real tensors too.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "fft": _transform(arrays.fft),
    "ifft": _transform(arrays.ifft),
    "rfft": _transform(arrays.rfft),
    "irfft": _transform(arrays.irfft),
    "real": _unary(lambda z: z.real),
    "imag": _unary(lambda z: z.imag),
    "angle": _unary(Complex.angle),
    "conjugate": lambda x: x.conj() if isinstance(x, Complex) else x,
}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": _binary(operator.add),
    "subtract": _binary(operator.sub),
    "multiply": _binary(operator.mul),
    "divide": _binary(operator.truediv),
    "matmul": _binary(operator.matmul),
    "power": lambda x1, x2: x1 ** float(x2),
    "absolute": _unary(Complex.abs),
    "exp": _unary(Complex.exp),
    "log": _unary(Complex.log),
    "square": _unary(lambda z: z * z),
}
# Linear functions, by the positions of the arguments that they are linear in.
_BY_PARTS = dict.fromkeys(
    (
        "broadcast_to", "concatenate", "cumsum", "expand_dims", "flip", "get_item", "mean", "moveaxis", "negative",
        "repeat", "reshape", "roll", "split", "squeeze", "stack", "sum", "swapaxes", "take", "tile", "transpose",
        "zeros_like",
    ),
    (0,),
) | {"where": (1, 2)}  # fmt: skip


def has_complex(nest: Any) -> bool:
    return any(
        isinstance(each, Complex) or (isinstance(each, complex | np.ndarray | np.generic) and np.iscomplexobj(each))
        for each in leaves(nest)
    )


def variant(name: str, real_function: Callable[..., Any]) -> Callable[..., Any]:
    """The function for arguments of which some are complex."""
    if name in FUNCTIONS or name in _ARITHMETIC:
        return FUNCTIONS.get(name) or _ARITHMETIC[name]
    if name == "cast":
        return lambda x, dtype: x if np.dtype(dtype).kind == "c" else real_function(x.real, dtype)
    if name not in _BY_PARTS:
        raise Unsupported(f"{name} has no translation on complex numbers; take abs, or the real and imaginary parts")
    return lambda *args, **kwargs: _by_parts(real_function, _BY_PARTS[name], args, kwargs)


def _by_parts(
    function: Callable[..., Any], positions: Sequence[int], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    builder = next(each.builder for each in leaves([list(args), dict(kwargs)]) if isinstance(each, Value | Complex))

    def on(part: str) -> Any:
        def of(item: Any) -> Value:
            return getattr(Complex.of(builder, item), part)  # type: ignore[no-any-return]

        return function(*(map_leaves(of, each) if at in positions else each for at, each in enumerate(args)), **kwargs)

    if has_complex(dict(kwargs)):
        raise Unsupported("a complex tensor is given by keyword; give it by position")
    real, imag = on("real"), on("imag")
    return list(map(Complex, real, imag)) if isinstance(real, list) else Complex(real, imag)
