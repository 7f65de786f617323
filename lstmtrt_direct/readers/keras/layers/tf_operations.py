"""TensorFlow's functions, which tf.keras wraps in layers when a functional model calls them on its tensors."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from pydantic import field_validator

from ...._errors import Unsupported
from ....schema import Activation, Builder, Value, compose
from ....schema import arrays as shared
from ....schema.dims import Symbolic
from ...tensorflow.lone_node import translate_node
from .. import arrays, windows
from ..call import Context
from ..nests import leaves
from ..table import translates
from . import signal
from .activations import formula
from .normalization import unit_length
from .operations import Operation

_NUMPY_NAMES = {
    **{f"reduce_{name}": name for name in ("sum", "mean", "max", "min", "prod", "any", "all", "std")},
    "reduce_variance": "var", "truediv": "divide", "realdiv": "divide", "floordiv": "floor_divide",
    "floor_div": "floor_divide", "pow": "power", "abs": "absolute", "eq": "equal", "ne": "not_equal",
    "concat": "concatenate", "reverse": "flip", "clip_by_value": "clip", "getitem": "get_item",
    "atan2": "arctan2", "atan": "arctan", "conj": "conjugate", "floormod": "remainder", "mod": "remainder",
}  # fmt: skip
# What TensorFlow calls the arguments that NumPy calls otherwise, and those that Keras names after the first.
_KEYWORDS = {
    "y": "x2", "b": "x2", "slice_spec": "key", "multiples": "repeats", "keep_dims": "keepdims",
    "clip_value_min": "x_min", "clip_value_max": "x_max",
}  # fmt: skip
_OWN_KEYWORDS = {"reshape": {"shape": "newshape"}, "where": {"x": "x1"}, "arctan2": {"x": "x2"}}
_ACTIVATIONS = ("relu", "relu6", "sigmoid", "softplus", "softsign", "silu", "swish", "selu", "elu")
_ON_SIZES = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "floor_divide": operator.floordiv}


def _matmul(a: Value, b: Value, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    b = a.builder.operand(b)
    return (a.swap(-1, -2) if transpose_a else a) @ (b.swap(-1, -2) if transpose_b else b)


def _transpose(x: Any, perm: Any = None, conjugate: bool = False) -> Any:
    return arrays.evaluate("transpose", [arrays.evaluate("conjugate", [x], {}) if conjugate else x, perm], {})


def _split(x: Value, num_or_size_splits: int | list[int], axis: int = 0) -> Any:
    if isinstance(num_or_size_splits, int):
        return arrays.FUNCTIONS["split"](x, num_or_size_splits, axis)
    return shared.split(x, num_or_size_splits, axis)


def _gather(
    params: Any, indices: Any, validate_indices: Any = None, axis: int | None = None, batch_dims: int = 0
) -> Value:
    table, positions = arrays.values(params, indices)
    batch_axes = batch_dims + positions.rank * (batch_dims < 0)
    return shared.gather(table, positions, batch_axes if axis is None else table.axis(axis), batch_axes)


def _gather_nd(params: Any, indices: Any, batch_dims: int = 0, bad_indices_policy: str = "") -> Value:
    if bad_indices_policy.upper() == "IGNORE":
        raise Unsupported("an engine reads the nearest entry for an index outside its axis, and not zero")
    table, positions = arrays.values(params, indices)
    return shared.gather_nd(table, positions, batch_dims)


def _one_hot(x: Value, depth: Any, on_value: Any = 1, off_value: Any = 0, axis: int = -1, dtype: Any = None) -> Any:
    """The type is float32, unless one is given or the values show another."""
    encoded = shared.one_hot(x.cast("int"), depth, axis, on_value, off_value)
    are_given = (on_value, off_value) != (1, 0)
    return encoded if dtype is None and are_given else arrays.FUNCTIONS["cast"](encoded, dtype or "float32")


def _sequence_mask(lengths: Value, maxlen: Any = None, dtype: Any = "bool") -> Any:
    if not isinstance(maxlen, int | Symbolic):
        raise Unsupported("the mask's length depends on the entries of a tensor; give tf.sequence_mask a maxlen")
    return arrays.FUNCTIONS["cast"](shared.sequence_mask(lengths, maxlen), dtype)


def _top_k(x: Value, k: int = 1, sorted: bool = True, index_type: Any = None) -> list[Value]:
    if not sorted:
        raise Unsupported("with sorted=False, TensorFlow does not say in which order the entries come")
    return list(shared.top_k(x, k))


def _slice(x: Value, begin: Any, size: Any) -> Value:
    for axis, start, count in zip(range(x.rank), arrays.sizes_of(begin), arrays.sizes_of(size), strict=True):
        x = x.narrow(axis, start, x.shape[axis] - start if count == -1 else count)
    return x


def _filled(builder: Builder, shape: Any, value: Any, dtype: Any = None) -> Any:
    filled = compose.full(builder, arrays.sizes_of(shape), value)
    return filled if dtype is None else arrays.FUNCTIONS["cast"](filled, dtype)


def _range(builder: Builder, start: Any, limit: Any = None, delta: Any = 1, dtype: Any = "int32") -> Any:
    first, end = arrays.sizes_of([0, start] if limit is None else [start, limit])
    if delta != 1:
        raise Unsupported(f"delta is {delta}; give the live model")
    return arrays.FUNCTIONS["cast"](compose.arange(builder, end - first) + first, dtype)


# These make a tensor from sizes alone.
_FROM_SIZES: dict[str, Callable[..., Any]] = {
    "zeros": lambda builder, shape, dtype="float32": _filled(builder, shape, 0, dtype),
    "ones": lambda builder, shape, dtype="float32": _filled(builder, shape, 1, dtype),
    "fill": _filled,
    "range": _range,
    "cast": lambda builder, x, dtype: arrays.FUNCTIONS["cast"](builder.operand(x), dtype),
}
# Those that NumPy lacks, or that differ from NumPy's function of the same name.
_OWN: dict[str, Callable[..., Any]] = {
    **signal.TENSORFLOW,
    "gather": _gather,
    "gather_nd": _gather_nd,
    "one_hot": _one_hot,
    "sequence_mask": _sequence_mask,
    "top_k": _top_k,
    "pad": lambda x, paddings, mode="constant", constant_values=0: windows.pad(x, paddings, mode, constant_values),
    "cumsum": lambda x, axis=0, exclusive=False, reverse=False: shared.cumsum(
        x, axis, exclusive=exclusive, reverse=reverse
    ),
    "argmin": lambda x, axis=0, output_type="int64": shared.argmin(x, axis),
    "sort": lambda x, axis=-1, direction="ASCENDING": shared.sort(x, axis, descending=direction == "DESCENDING"),
    "argsort": lambda x, axis=-1, direction="ASCENDING", stable=False: shared.argsort(
        x, axis, descending=direction == "DESCENDING"
    ),
    "identity": lambda x: x,
    "stop_gradient": lambda x: x,
    "convert_to_tensor": lambda x, dtype="float32": arrays.FUNCTIONS["cast"](x, dtype),
    "shape": lambda x, out_type="int32": x.shape,
    "matmul": _matmul,
    "transpose": _transpose,
    "split": _split,
    "slice": _slice,
    "add_n": lambda terms: reduce(operator.add, arrays.values(*terms)),
    "bias_add": lambda x, bias: operator.add(*arrays.values(x, bias)),
    "divide_no_nan": lambda x, y: translate_node("DivNoNan", {}, arrays.values(x, y)),
    "band_part": lambda x, num_lower, num_upper: translate_node(
        "MatrixBandPart", {}, arrays.values(x, num_lower, num_upper)
    ),
    "reverse_sequence": lambda x, seq_lengths, seq_axis, batch_axis=0: translate_node(
        "ReverseSequence", {"seq_dim": {"i": seq_axis}, "batch_dim": {"i": batch_axis}}, arrays.values(x, seq_lengths)
    ),
    "argmax": lambda x, axis=0, output_type="int64": x.argmax(axis),
    "softmax": lambda x, axis=-1: x.softmax(axis),
    "log_softmax": lambda x, axis=-1: x.softmax(axis, log=True),
    "leaky_relu": lambda x, alpha=0.2: x.activate(Activation(name="leaky_relu", alpha=alpha)),
    "gelu": lambda x, approximate=False: x.activate(Activation(name="gelu_tanh" if approximate else "gelu")),
    "l2_normalize": lambda x, axis: unit_length(x, arrays.axes_of(x, axis)),
    "squared_difference": lambda x, y: (x - y) * (x - y),
}


def _short_name(function: str) -> str:
    name = function.rpartition(".")[2]
    return _NUMPY_NAMES.get(name, name)


def apply_function(context: Context, function: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    name = _short_name(function)
    kwargs = {
        key: given for key, given in kwargs.items() if key != "name" and (given is not None or key == "window_fn")
    }
    if not any(isinstance(each, Value | shared.Complex) for each in leaves([args, kwargs])):
        if name == "einsum":
            raise Unsupported("tf.keras saves tf.einsum without its operands, and cannot load it; give the live model")
        if name in _FROM_SIZES:
            return arrays.attempt(name, partial(_FROM_SIZES[name], context.builder), args, kwargs)
        return _on_sizes(name, [*args, *kwargs.values()])
    if name in _FROM_SIZES and name != "cast":
        raise Unsupported(f"tf.{function} is given a tensor, and a file may give it sizes only; give the live model")
    if name in _OWN:
        return arrays.attempt(name, _OWN[name], args, kwargs)
    if name in _ACTIVATIONS and (activation := formula(name, context.version)):
        return arrays.attempt(name, lambda x: x.activate(activation), args, kwargs)
    renamed = _KEYWORDS | _OWN_KEYWORDS.get(name, {})
    return arrays.evaluate(name, args, {renamed.get(key, key): given for key, given in kwargs.items()})


def _on_sizes(name: str, args: list[Any]) -> Any:
    """Arithmetic on the result of tf.shape, which stays symbolic."""
    match args:
        case [tuple(shape), int(index)] if name == "get_item" and -len(shape) <= index < len(shape):
            return shape[index]
        case [int() | Symbolic() as a, int() | Symbolic() as b] if name in _ON_SIZES and b != 0:
            return _ON_SIZES[name](a, b)
        case [list(sizes), *_] if name == "stack":
            return tuple(sizes)
    raise Unsupported(f"{name} has no translation on the sizes or constants {args}")


@translates("Operations", "TFOpLambda", "SlicingOpLambda")
class TFOpLambda(Operation):
    function: str

    @field_validator("function")
    @classmethod
    def _check_known(cls, function: str) -> str:
        # Other modules, and version 1 of these functions, use the same names for other things.
        module, _, _ = function.rpartition(".")
        plain = module in ("", "math", "nn", "linalg", "signal", "dtypes", "__operators__") or function in (
            "compat.v1.shape", "compat.v1.transpose", "compat.v1.squeeze", "compat.v1.nn.softmax",
            "compat.v1.floor_div", "compat.v1.gather", "compat.v1.gather_nd", "compat.v1.pad", "compat.v1.norm",
        )  # fmt: skip
        if not plain or _short_name(function) not in (*_OWN, *_FROM_SIZES, *_ACTIVATIONS, *arrays.FUNCTIONS):
            raise Unsupported(f"tf.{function} has no translation in a file")
        return function

    def evaluate(self, context: Context, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return apply_function(context, self.function, args, kwargs)
