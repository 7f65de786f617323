"""NumPy's functions on Values. Custom layers, Keras 3's operations and TensorFlow's are all written with them."""

import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._errors import Error, Unsupported
from ...schema import Activation, Dim, Value, compose, dims
from ...schema.activation import TANH
from ...schema.base import Kind, kind_of
from ...schema.dims import Symbolic
from ...schema.ops.elementwise import BinaryName, UnaryName
from ...schema.ops.reductions import ReduceName
from .nests import leaves

Axes = int | Sequence[int] | None


def evaluate(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return attempt(name, FUNCTIONS[name], args, kwargs)


def attempt(name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call a function with arguments that come from a file or a user, and so may be anything."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"{name} has no translation with these arguments: {error}") from None
    try:
        return function(*args, **kwargs)
    except (TypeError, ValueError, AttributeError, LookupError, OverflowError) as error:
        raise Error(f"{name} cannot take the arguments {repr([*args, *kwargs.values()])[:200]}") from error


def _values(*items: Any) -> list[Value]:
    """Numbers, arrays and sizes as Values, beside the Value among them."""
    builder = next((each.builder for each in leaves(list(items)) if isinstance(each, Value)), None)
    if builder is None:
        raise Unsupported("the operation has no tensor among its operands")
    return [builder.operand(each) for each in items]


def axes_of(x: Value, axis: Axes) -> list[int]:
    return list(range(x.rank)) if axis is None else [x.axis(each) for each in np.ravel(axis).tolist()]


def _sizes(shape: Any) -> list[Dim]:
    sizes = list(shape) if isinstance(shape, Sequence | np.ndarray) else [shape]
    if not all(isinstance(size, int | np.integer | Symbolic) for size in sizes):
        raise Unsupported(f"the sizes {sizes} depend on a tensor's entries, or are not integers")
    return [size if isinstance(size, Symbolic) else int(size) for size in sizes]


def _binary(function: BinaryName, *, swap: bool = False, negate: bool = False) -> Callable[..., Value]:
    def apply(x1: Any, x2: Any) -> Value:
        a, b = _values(x2, x1) if swap else _values(x1, x2)
        if function in ("and", "or", "xor"):
            a, b = a.cast("bool"), b.cast("bool")
        return ~a.binary(function, b) if negate else a.binary(function, b)

    return apply


def _unary(function: UnaryName) -> Callable[..., Value]:
    return lambda x: (x if function in ("neg", "abs", "sign") else x.cast("float")).unary(function)


def _reduction(function: ReduceName, kind: Kind | None = None) -> Callable[..., Value]:
    def apply(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return x.cast(kind or x.kind).reduce(function, axes_of(x, axis), keepdims)

    return apply


def _variance(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Value:
    centred = x - x.reduce("mean", axes_of(x, axis), keep=True)
    return (centred * centred).reduce("mean", axes_of(x, axis), keepdims)


def _clip(x: Value, x_min: Any, x_max: Any) -> Value:
    x = x if x_min is None else x.binary("max", x_min)
    return x if x_max is None else x.binary("min", x_max)


def _expand_dims(x: Value, axis: int | Sequence[int]) -> Value:
    added = np.ravel(axis).tolist()
    for each in sorted(x.axis(each, extra=len(added)) for each in added):
        x = x.unsqueeze(each)
    return x


def _squeeze(x: Value, axis: Axes = None) -> Value:
    if axis is None and not all(isinstance(size, int) for size in x.shape):
        raise Unsupported(f"squeezing shape {x.shape} gives a rank that depends on the input; name the axis")
    return x.squeeze(
        *([index for index, size in enumerate(x.shape) if size == 1] if axis is None else axes_of(x, axis))
    )


def _tile(x: Value, repeats: Any) -> Value:
    counts = _sizes(repeats)
    x = x.reshape(*[1] * (len(counts) - x.rank), *x.shape)
    for axis, count in enumerate(counts, x.rank - len(counts)):
        x = x if count == 1 else compose.tile(x, axis, count)
    return x


def _flip(x: Value, axis: Axes = None) -> Value:
    for each in axes_of(x, axis):
        x = x.flip(each)
    return x


def _broadcast_to(x: Value, shape: Sequence[Any]) -> Value:
    """Keras writes None for an axis that stays as it is."""
    own = [*[1] * (len(shape) - x.rank), *x.shape]
    return x.broadcast(*_sizes([size if wanted is None else wanted for size, wanted in zip(own, shape, strict=True)]))


def _split(x: Value, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Value]:
    length = x.shape[x.axis(axis)]
    if not isinstance(indices_or_sections, int):
        edges = [None, *_sizes(indices_or_sections), None]
        return [x.slice(axis, start, stop) for start, stop in itertools.pairwise(edges)]
    if indices_or_sections < 1 or dims.fixed(length) % indices_or_sections:
        raise Error(f"an axis of size {length} does not split into {indices_or_sections} equal parts")
    size = length // indices_or_sections
    return [x.narrow(axis, index * size, size) for index in range(indices_or_sections)]


def _get_item(x: Value, key: Any) -> Value:
    """Basic indexing. A slice may be a dict, as Keras saves it."""
    keys = list(key) if isinstance(key, tuple | list) else [key]
    named = sum(each is not None and each is not ... for each in keys)
    axis = 0
    for each in keys:
        if isinstance(each, dict):
            each = slice(each.get("start"), each.get("stop"), each.get("step"))
        if each is ...:
            axis += x.rank - axis - named
        elif each is None:
            x, axis = x.unsqueeze(axis), axis + 1
        elif isinstance(each, slice):
            start, stop = (None if end is None else _sizes(end)[0] for end in (each.start, each.stop))
            step = 1 if each.step is None else dims.fixed(_sizes(each.step)[0])
            x, axis, named = x.slice(axis, start, stop, step), axis + 1, named - 1
        elif isinstance(each, int | np.integer | Symbolic) and not isinstance(each, bool):
            x, named = x.index(axis, _sizes(each)[0]), named - 1
        else:
            raise Unsupported(f"an index is {each!r}; only integers, slices, None and ... are supported")
    return x


def _cast(x: Value, dtype: Any) -> Value:
    if str(dtype) not in ("float16", "bfloat16") and np.dtype(dtype).name in ("int8", "int16", "uint8", "uint16"):
        raise Unsupported(f"a cast to {dtype} may wrap around; cast to int32")
    return x.cast("float" if str(dtype) == "bfloat16" else kind_of(dtype))


def _filled_like(number: int) -> Callable[..., Value]:
    def apply(x: Value, dtype: Any = None) -> Value:
        filled = compose.full(x.builder, x.shape, number)
        return filled.cast(x.kind) if dtype is None else _cast(filled, dtype)

    return apply


def _matmul(x1: Any, x2: Any) -> Value:
    a, b = _values(x1, x2)
    return a @ b


def _dot(x1: Any, x2: Any) -> Value:
    if not 1 <= _values(x1, x2)[1].rank <= 2:
        raise Unsupported("dot takes a vector or a matrix on its right; use matmul")
    return _matmul(x1, x2)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": _binary("add"),
    "subtract": _binary("sub"),
    "multiply": _binary("mul"),
    "divide": _binary("div"),
    "floor_divide": _binary("floor_div"),
    "power": _binary("pow"),
    "maximum": _binary("max"),
    "minimum": _binary("min"),
    "equal": _binary("equal"),
    "not_equal": _binary("equal", negate=True),
    "less": _binary("less"),
    "greater": _binary("less", swap=True),
    "less_equal": _binary("less", swap=True, negate=True),
    "greater_equal": _binary("less", negate=True),
    "logical_and": _binary("and"),
    "logical_or": _binary("or"),
    "logical_xor": _binary("xor"),
    "logical_not": lambda x: ~x.cast("bool"),
    "negative": _unary("neg"),
    "absolute": _unary("abs"),
    "sign": _unary("sign"),
    "log": _unary("log"),
    "sqrt": _unary("sqrt"),
    "sin": _unary("sin"),
    "cos": _unary("cos"),
    "floor": _unary("floor"),
    "ceil": _unary("ceil"),
    "square": lambda x: x * x,
    "exp": lambda x: x.cast("float").activate(Activation(name="exp")),
    "tanh": lambda x: x.cast("float").activate(TANH),
    "clip": _clip,
    "where": lambda condition, x1, x2: compose.where(*_values(condition, x1, x2)),
    "matmul": _matmul,
    "dot": _dot,
    "sum": _reduction("sum"),
    "mean": _reduction("mean", "float"),
    "max": _reduction("max"),
    "min": _reduction("min"),
    "prod": _reduction("prod"),
    "any": _reduction("max", "bool"),
    "all": _reduction("min", "bool"),
    "var": _variance,
    "std": lambda x, axis=None, *, keepdims=False: _variance(x, axis, keepdims=keepdims).unary("sqrt"),
    "argmax": lambda x, axis, *, keepdims=False: x.argmax(axis, keepdims),
    "reshape": lambda x, newshape: x.reshape(*_sizes(newshape)),
    "transpose": lambda x, axes=None: x.transpose(*(range(x.rank)[::-1] if axes is None else axes)),
    "swapaxes": lambda x, axis1, axis2: x.swap(axis1, axis2),
    "expand_dims": _expand_dims,
    "squeeze": _squeeze,
    "concatenate": lambda xs, axis=0: compose.concat(_values(*xs), axis),
    "stack": lambda xs, axis=0: compose.stack(_values(*xs), axis),
    "split": _split,
    "flip": _flip,
    "tile": _tile,
    "repeat": lambda x, repeats, axis: compose.repeat(x, axis, *_sizes(repeats)),
    "broadcast_to": _broadcast_to,
    "ones_like": _filled_like(1),
    "zeros_like": _filled_like(0),
    "get_item": _get_item,
    "cast": _cast,
}
