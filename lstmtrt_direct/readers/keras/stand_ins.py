"""What registered NumPy code is given in place of arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..._errors import Unsupported
from ...schema.base import NDArray
from ...schema.dims import Shape
from . import arrays

_ALIASES = {
    "true_divide": "divide", "amax": "max", "amin": "min", "bitwise_and": "logical_and", "bitwise_or": "logical_or",
    "bitwise_xor": "logical_xor", "invert": "logical_not", "conj": "conjugate",
}  # fmt: skip
_METHODS = (
    "sum", "mean", "max", "min", "prod", "any", "all", "var", "std", "argmax", "argmin", "cumsum", "squeeze",
    "swapaxes", "clip", "take", "dot", "conj", "conjugate",
)  # fmt: skip
NUMPY_FUNCTIONS = sorted(set(arrays.FUNCTIONS) - {"get_item", "cast"})


class Traced(NDArrayOperatorsMixin):
    """Stands in for an array whose entries are not known until the model runs."""

    def __init__(self, value: Any) -> None:
        self._value = value  # a Value, or a Complex

    @property
    def shape(self) -> Shape:
        return tuple(self._value.shape)

    @property
    def ndim(self) -> int:
        return int(self._value.rank)

    @property
    def real(self) -> Any:
        return _traced("real", self)

    @property
    def imag(self) -> Any:
        return _traced("imag", self)

    def astype(self, dtype: Any) -> Any:
        return _traced("cast", self, dtype)

    def reshape(self, *shape: Any) -> Any:
        return _traced("reshape", self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        return _traced("transpose", self, axes[0] if len(axes) == 1 else axes or None)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _METHODS:
            raise AttributeError(f"a tensor in a translation has no {name}; docs/keras.md lists what it has")
        return lambda *args, **kwargs: _traced(_ALIASES.get(name, name), self, *args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, list):
            raise Unsupported("a list is not supported as an index; use integers and slices")
        return _traced("get_item", self, key)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        name = _ALIASES.get(ufunc.__name__, ufunc.__name__) if method == "__call__" else f"{ufunc.__name__}.{method}"
        on_bits = ufunc.__name__.startswith(("bitwise", "invert"))
        if on_bits and any(isinstance(each, Traced) and each._value.kind != "bool" for each in args):
            raise Unsupported("&, |, ^ and ~ are supported on booleans only")
        if isinstance(kwargs.get("out", (None,))[0], Traced):  # x += y, which rebinds x
            del kwargs["out"]
        return _traced(name, *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _traced(_ALIASES.get(function.__name__, function.__name__), *args, **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> NDArray:
        raise Unsupported(
            "a tensor's entries are not known until the model runs; use NumPy's functions on it, "
            "and look its entries up in layer.weights, or with np.take_along_axis"
        )

    def __bool__(self) -> bool:
        return bool(self._value)

    def __iter__(self) -> Any:
        raise Unsupported("a tensor cannot be iterated over; index it, or use np.split")

    def __repr__(self) -> str:
        return repr(self._value)


class Weight(np.ndarray[Any, Any]):
    """An array that a tensor may index, which NumPy's own would try to convert."""

    def __getitem__(self, key: Any) -> Any:
        is_lookup = isinstance(key, Traced) and key._value.kind == "int"
        return self.take(key, 0) if is_lookup else super().__getitem__(key)

    def take(self, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
        if isinstance(indices, Traced) and out is None and mode == "raise":
            return _traced("take", np.asarray(self), indices, axis)
        return super().take(indices, axis, out, mode)


def _traced(name: str, *args: Any, **kwargs: Any) -> Any:
    def unwrap(item: Any) -> Any:
        if isinstance(item, tuple | list):
            return [unwrap(part) for part in item]
        return item._value if isinstance(item, Traced) else np.asarray(item) if isinstance(item, Weight) else item

    if name not in arrays.FUNCTIONS:
        raise Unsupported(f"np.{name} has no translation; these have: {', '.join(NUMPY_FUNCTIONS)}")
    result = arrays.evaluate(name, unwrap(args), {key: unwrap(given) for key, given in kwargs.items()})
    return [Traced(part) for part in result] if isinstance(result, list) else Traced(result)
