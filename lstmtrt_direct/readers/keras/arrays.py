"""NumPy's functions on Values. Custom layers, Keras 3's operations and TensorFlow's are all written with them."""

import inspect
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._errors import Error, Unsupported, reporting_bugs
from ...schema import Dim, Value, arrays, compose, dims
from ...schema.base import Kind, kind_of
from ...schema.dims import Symbolic
from ...schema.ops.reductions import ReduceName
from . import complex_arrays, windows
from .nests import leaves

Axes = int | Sequence[int] | None


def evaluate(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    is_complex = complex_arrays.has_complex([list(args), kwargs])
    return attempt(name, complex_arrays.variant(name, FUNCTIONS[name]) if is_complex else FUNCTIONS[name], args, kwargs)


def attempt(name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call a function with arguments that come from a file or a user, and so may be anything."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"{name} has no translation with these arguments: {error}") from None
    with reporting_bugs(f"{name} with the arguments {repr([*args, *kwargs.values()])[:200]}", "Keras or NumPy"):
        return function(*args, **kwargs)


def values(*items: Any) -> list[Value]:
    """Numbers, arrays and sizes as Values, beside the Value among them."""
    builder = next((each.builder for each in leaves(list(items)) if isinstance(each, Value)), None)
    if builder is None:
        raise Unsupported("the operation has no tensor among its operands")
    return [builder.operand(each) for each in items]


def axes_of(x: Value, axis: Axes) -> list[int]:
    return list(range(x.rank)) if axis is None else [x.axis(each) for each in np.ravel(axis).tolist()]


def sizes_of(shape: Any) -> list[Dim]:
    sizes = list(shape) if isinstance(shape, Sequence | np.ndarray) else [shape]
    if not all(isinstance(size, int | np.integer | Symbolic) for size in sizes):
        raise Unsupported(f"the sizes {sizes} depend on a tensor's entries, or are not integers")
    return [size if isinstance(size, Symbolic) else int(size) for size in sizes]


def _binary(function: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    return lambda x1, x2: function(*values(x1, x2))


def _reduction(function: ReduceName, kind: Kind | None = None) -> Callable[..., Value]:
    def apply(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return x.cast(kind or x.kind).reduce(function, axes_of(x, axis), keepdims)

    return apply


def _variance(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Value:
    centred = x - x.reduce("mean", axes_of(x, axis), keep=True)
    return (centred * centred).reduce("mean", axes_of(x, axis), keepdims)


def _norm(x: Value, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Value:
    axes = axes_of(x, axis)
    if ord not in (None, "euclidean") and (ord not in (1, 2) or len(axes) > 1):
        raise Unsupported(f"ord is {ord!r} over {len(axes)} axes; the norms 1 and 2 of vectors are translated")
    sums = (x.unary("abs") if ord == 1 else x * x).cast("float").reduce("sum", axes, keepdims)
    return sums if ord == 1 else sums.unary("sqrt")


def _diff(x: Value, n: int = 1, axis: int = -1) -> Value:
    for _ in range(n):
        x = x.slice(axis, 1) - x.slice(axis, 0, -1)
    return x


def _triangle(x: Value, is_kept: Callable[[Value], Value]) -> Value:
    return compose.where(is_kept(arrays.diagonals(x.builder, *x.shape[-2:])), x, x.builder.operand(0, x.kind))


def _round(x: Value, decimals: int = 0) -> Value:
    if decimals:
        raise Unsupported(f"decimals is {decimals}; scale the tensor, and round it to whole numbers")
    return arrays.ELEMENTWISE["round"](x)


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


def _flip(x: Value, axis: Axes = None) -> Value:
    for each in axes_of(x, axis):
        x = x.flip(each)
    return x


def _roll(x: Value, shift: Any, axis: int | Sequence[int]) -> Value:
    for steps, along in np.broadcast(np.array(sizes_of(shift), object), axes_of(x, axis)):
        x = arrays.roll(x, steps, int(along))
    return x


def _broadcast_to(x: Value, shape: Sequence[Any]) -> Value:
    """Keras writes None for an axis that stays as it is."""
    own = [*[1] * (len(shape) - x.rank), *x.shape]
    return x.broadcast(*sizes_of([size if wanted is None else wanted for size, wanted in zip(own, shape, strict=True)]))


def _split(x: Value, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Value]:
    length = x.shape[x.axis(axis)]
    if not isinstance(indices_or_sections, int):
        edges = [None, *sizes_of(indices_or_sections), None]
        return [x.slice(axis, start, stop) for start, stop in itertools.pairwise(edges)]
    if indices_or_sections < 1 or dims.fixed(length) % indices_or_sections:
        raise Error(f"an axis of size {length} does not split into {indices_or_sections} equal parts")
    return arrays.split(x, [length // indices_or_sections] * indices_or_sections, axis)


def _get_item(x: Value, key: Any) -> Value:
    """Keras saves a tuple of indices as a list, and a slice as a dict."""

    def entry(saved: Any) -> Any:
        return slice(saved.get("start"), saved.get("stop"), saved.get("step")) if isinstance(saved, dict) else saved

    return arrays.subscript(x, tuple(map(entry, key if isinstance(key, tuple | list) else [key])))


def _take(x: Any, indices: Any, axis: int | None = None) -> Value:
    table, positions = values(x, indices)
    table, axis = (table.reshape(-1), 0) if axis is None else (table, table.axis(axis))
    return table.take(arrays.from_front(positions.cast("int"), table.shape[axis]), axis)


def _take_along_axis(x: Any, indices: Any, axis: int = -1) -> Value:
    table, positions = values(x, indices)
    return table.take_along(arrays.from_front(positions.cast("int"), table.shape[table.axis(axis)]), axis)


def _cumsum(x: Value, axis: int | None = None, dtype: Any = None) -> Value:
    x = x.cast("int") if x.kind == "bool" else x
    x = x if dtype is None else _cast(x, dtype)
    return arrays.cumsum(x.reshape(-1), 0) if axis is None else arrays.cumsum(x, axis)


def _tensordot(x1: Any, x2: Any, axes: Any = 2) -> Value:
    a, b = values(x1, x2)
    of_a, of_b = (range(a.rank - axes, a.rank), range(axes)) if isinstance(axes, int) else axes
    return arrays.tensordot(a, b, axes_of(a, of_a), axes_of(b, of_b))


def _cast(x: Value, dtype: Any) -> Any:
    if str(dtype) != "bfloat16" and np.dtype(dtype).kind == "c":
        return arrays.Complex.of(x.builder, x)
    if str(dtype) not in ("float16", "bfloat16") and np.dtype(dtype).name in ("int8", "int16", "uint8", "uint16"):
        raise Unsupported(f"a cast to {dtype} may wrap around; cast to int32")
    return x.cast("float" if str(dtype) == "bfloat16" else kind_of(dtype))


def _filled_like(number: int) -> Callable[..., Value]:
    def apply(x: Value, dtype: Any = None) -> Value:
        filled = compose.full(x.builder, x.shape, number)
        return filled.cast(x.kind) if dtype is None else _cast(filled, dtype)

    return apply


def _matmul(x1: Any, x2: Any) -> Value:
    a, b = values(x1, x2)
    return a @ b


def _dot(x1: Any, x2: Any) -> Value:
    if not 1 <= values(x1, x2)[1].rank <= 2:
        raise Unsupported("dot takes a vector or a matrix on its right; use matmul")
    return _matmul(x1, x2)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{"absolute" if name == "abs" else name: each for name, each in (arrays.ELEMENTWISE | arrays.TESTS).items()},
    **{name: _binary(each) for name, each in arrays.COMPARISONS.items()},
    **complex_arrays.FUNCTIONS,
    **windows.FUNCTIONS,
    "add": _binary(operator.add),
    "subtract": _binary(operator.sub),
    "multiply": _binary(operator.mul),
    "divide": _binary(operator.truediv),
    "floor_divide": _binary(operator.floordiv),
    "remainder": _binary(arrays.remainder),
    "power": _binary(arrays.power),
    "arctan2": _binary(arrays.arctan2),
    "maximum": _binary(lambda a, b: a.binary("max", b)),
    "minimum": _binary(lambda a, b: a.binary("min", b)),
    "clip": lambda x, x_min, x_max: arrays.clip(x, x_min, x_max),
    "where": lambda condition, x1, x2: compose.where(*values(condition, x1, x2)),
    "matmul": _matmul,
    "dot": _dot,
    "tensordot": _tensordot,
    "einsum": lambda subscripts, *operands, optimize=False: arrays.einsum(subscripts, *values(*operands)),
    "cumsum": _cumsum,
    "take": _take,
    "take_along_axis": _take_along_axis,
    "argmin": lambda x, axis, *, keepdims=False: arrays.argmin(x, axis, keepdims),
    "sort": lambda x, axis=-1: arrays.sort(x, axis),
    "argsort": lambda x, axis=-1, kind=None: arrays.argsort(x, axis),
    "roll": _roll,
    "moveaxis": lambda x, source, destination: x.move(source, destination),
    "sum": _reduction("sum"),
    "mean": _reduction("mean", "float"),
    "max": _reduction("max"),
    "min": _reduction("min"),
    "prod": _reduction("prod"),
    "any": _reduction("max", "bool"),
    "all": _reduction("min", "bool"),
    "var": _variance,
    "std": lambda x, axis=None, *, keepdims=False: _variance(x, axis, keepdims=keepdims).unary("sqrt"),
    "norm": _norm,
    "count_nonzero": lambda x, axis=None, *, keepdims=False: (~x.equal(0)).reduce("sum", axes_of(x, axis), keepdims),
    "diff": _diff,
    "round": _round,
    "tril": lambda x, k=0: _triangle(x, lambda offsets: offsets <= k),
    "triu": lambda x, k=0: _triangle(x, lambda offsets: offsets >= k),
    "unstack": lambda x, axis=0, num=None: [x.index(axis, at) for at in range(dims.fixed(x.shape[x.axis(axis)]))],
    "argmax": lambda x, axis, *, keepdims=False: x.argmax(axis, keepdims),
    "reshape": lambda x, newshape: x.reshape(*sizes_of(newshape)),
    "transpose": lambda x, axes=None: x.transpose(*(range(x.rank)[::-1] if axes is None else axes)),
    "swapaxes": lambda x, axis1, axis2: x.swap(axis1, axis2),
    "expand_dims": _expand_dims,
    "squeeze": _squeeze,
    "concatenate": lambda xs, axis=0: compose.concat(values(*xs), axis),
    "stack": lambda xs, axis=0: compose.stack(values(*xs), axis),
    "split": _split,
    "flip": _flip,
    "tile": lambda x, repeats: arrays.tile(x, sizes_of(repeats)),
    "repeat": lambda x, repeats, axis: compose.repeat(x, axis, *sizes_of(repeats)),
    "broadcast_to": _broadcast_to,
    "ones_like": _filled_like(1),
    "zeros_like": _filled_like(0),
    "get_item": _get_item,
    "cast": _cast,
}
