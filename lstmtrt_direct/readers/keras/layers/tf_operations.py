"""TensorFlow's functions, which tf.keras wraps in layers when a functional model calls them on its tensors."""

import operator
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, field_validator

from ...._errors import Unsupported
from ....schema import Activation, Value, dims
from ....schema.dims import Symbolic
from .. import arrays
from ..call import Context
from ..nests import leaves
from ..table import translates
from .activations import formula
from .normalization import unit_length
from .operations import Operation

_NUMPY_NAMES = {
    **{f"reduce_{name}": name for name in ("sum", "mean", "max", "min", "prod", "any", "all", "std")},
    "reduce_variance": "var", "truediv": "divide", "realdiv": "divide", "floordiv": "floor_divide",
    "floor_div": "floor_divide", "pow": "power", "abs": "absolute", "eq": "equal", "ne": "not_equal",
    "concat": "concatenate", "reverse": "flip", "clip_by_value": "clip", "getitem": "get_item",
}  # fmt: skip
# What TensorFlow calls the arguments that NumPy calls otherwise, and those that Keras names after the first.
_KEYWORDS = {
    "y": "x2", "b": "x2", "slice_spec": "key", "multiples": "repeats", "keep_dims": "keepdims",
    "clip_value_min": "x_min", "clip_value_max": "x_max",
}  # fmt: skip
_OWN_KEYWORDS = {"reshape": {"shape": "newshape"}, "where": {"x": "x1"}}
_ACTIVATIONS = ("relu", "relu6", "sigmoid", "softplus", "softsign", "silu", "swish", "selu", "elu")
_ON_SIZES = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "floor_divide": operator.floordiv}


def _matmul(a: Value, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    b = a.builder.operand(b)
    return (a.swap(-1, -2) if transpose_a else a) @ (b.swap(-1, -2) if transpose_b else b)


def _split(x: Value, num_or_size_splits: int | list[int], axis: int = 0) -> Any:
    if isinstance(num_or_size_splits, int):
        return arrays.FUNCTIONS["split"](x, num_or_size_splits, axis)
    rest = x.shape[x.axis(axis)] - sum(size for size in num_or_size_splits if size != -1)
    sizes = [rest if size == -1 else size for size in num_or_size_splits]
    return [x.narrow(axis, sum(sizes[:index]), size) for index, size in enumerate(sizes)]


# Those that NumPy lacks, or that differ from NumPy's function of the same name.
_OWN: dict[str, Callable[..., Any]] = {
    "identity": lambda x: x,
    "stop_gradient": lambda x: x,
    "convert_to_tensor": lambda x, dtype="float32": arrays.FUNCTIONS["cast"](x, dtype),
    "shape": lambda x, out_type="int32": x.shape,
    "matmul": _matmul,
    "transpose": lambda x, perm=None, conjugate=False: arrays.FUNCTIONS["transpose"](x, perm),
    "split": _split,
    "unstack": lambda x, axis=0, num=None: [x.index(axis, at) for at in range(dims.fixed(x.shape[x.axis(axis)]))],
    "argmax": lambda x, axis=0, output_type="int64": x.argmax(axis),
    "softmax": lambda x, axis=-1: x.softmax(axis),
    "log_softmax": lambda x, axis=-1: x.softmax(axis, log=True),
    "leaky_relu": lambda x, alpha=0.2: x.activate(Activation(name="leaky_relu", alpha=alpha)),
    "gelu": lambda x, approximate=False: x.activate(Activation(name="gelu_tanh" if approximate else "gelu")),
    "l2_normalize": lambda x, axis: unit_length(x, arrays.axes_of(x, axis)),
    "rsqrt": lambda x: 1.0 / x.unary("sqrt"),
    "squared_difference": lambda x, y: (x - y) * (x - y),
}


def _short_name(function: str) -> str:
    name = function.rpartition(".")[2]
    return _NUMPY_NAMES.get(name, name)


def _apply(context: Context, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    kwargs = {key: given for key, given in kwargs.items() if key != "name" and given is not None}
    if not any(isinstance(each, Value) for each in leaves([args, kwargs])):
        return _on_sizes(name, [*args, *kwargs.values()])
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
        plain = module in ("", "math", "nn", "linalg", "__operators__") or function in (
            "compat.v1.shape", "compat.v1.transpose", "compat.v1.squeeze", "compat.v1.nn.softmax",
            "compat.v1.floor_div",
        )  # fmt: skip
        if not plain or _short_name(function) not in (*_OWN, *_ACTIVATIONS, *arrays.FUNCTIONS):
            raise Unsupported(f"tf.{function} has no translation; put it in a named Lambda layer and register that")
        return function

    def evaluate(self, context: Context, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return _apply(context, _short_name(self.function), args, kwargs)


class _NodeDef(BaseModel):
    op: str
    attr: dict[str, dict[str, Any]] = {}

    def number(self, name: str) -> int:
        return int(self.attr.get(name, {}).get("i", 0))

    def flag(self, name: str) -> bool:
        return bool(self.attr.get(name, {}).get("b"))


def _strided_key(node: _NodeDef, begin: Any, end: Any, strides: Any) -> list[Any]:
    def entry(index: int) -> Any:
        def marked(mask: str) -> bool:
            return bool(node.number(f"{mask}_mask") >> index & 1)

        if marked("ellipsis") or marked("new_axis"):
            return ... if marked("ellipsis") else None
        if marked("shrink_axis"):
            return begin[index]
        return slice(None if marked("begin") else begin[index], None if marked("end") else end[index], strides[index])

    return [entry(index) for index in range(len(begin))]


_PLAIN_OPS = {
    "Add": "add", "AddV2": "add", "Sub": "subtract", "Mul": "multiply", "RealDiv": "divide", "Pow": "pow",
    "Maximum": "maximum", "Minimum": "minimum", "Neg": "negative", "Abs": "abs", "Exp": "exp", "Log": "log",
    "Sqrt": "sqrt", "Rsqrt": "rsqrt", "Square": "square", "Tanh": "tanh", "Sigmoid": "sigmoid", "Relu": "relu",
    "Softmax": "softmax", "Identity": "identity", "ExpandDims": "expand_dims", "Transpose": "transpose",
    "Reshape": "reshape", "Tile": "tile", "ReverseV2": "reverse", "Shape": "shape",
}  # fmt: skip
# A graph op's node and inputs -> the function and its arguments.
_GRAPH_OPS: dict[str, Callable[..., tuple[str, list[Any]]]] = {
    **dict.fromkeys(_PLAIN_OPS, lambda node, *inputs: (_PLAIN_OPS[node.op], list(inputs))),
    **dict.fromkeys(
        ("Sum", "Mean", "Max", "Min", "Prod"),
        lambda node, x, axis: (node.op.lower(), [x, axis, node.flag("keep_dims")]),
    ),
    **dict.fromkeys(
        ("MatMul", "BatchMatMul", "BatchMatMulV2"),
        lambda node, a, b: (
            "matmul",
            [a, b, node.flag("transpose_a") or node.flag("adj_x"), node.flag("transpose_b") or node.flag("adj_y")],
        ),
    ),
    "ConcatV2": lambda node, *inputs: ("concat", [list(inputs[:-1]), inputs[-1]]),
    "Pack": lambda node, *inputs: ("stack", [list(inputs), node.number("axis")]),
    "Squeeze": lambda node, x: ("squeeze", [x, [*map(int, node.attr["squeeze_dims"]["list"].get("i", []))] or None]),
    "StridedSlice": lambda node, x, *bounds: (
        "getitem",
        [x, _strided_key(node, *bounds)[0] if isinstance(x, tuple) else _strided_key(node, *bounds)],
    ),
}


@translates("Operations", "TensorFlowOpLayer")
class TensorFlowOpLayer(Operation):
    """What TensorFlow 1.14 to 2.3 wrote: one node of a graph, with its constant inputs by position."""

    node_def: _NodeDef
    constants: dict[int, Any]

    @field_validator("node_def")
    @classmethod
    def _check_known(cls, node: _NodeDef) -> _NodeDef:
        if node.op not in _GRAPH_OPS:
            raise Unsupported(f"the op {node.op} has no translation; put it in a named Lambda layer and register that")
        return node

    def evaluate(self, context: Context, args: list[Any], kwargs: dict[str, Any]) -> Any:
        inputs = list(leaves(args))
        for position, constant in sorted(self.constants.items()):
            inputs.insert(min(position, len(inputs)), constant)
        node = self.node_def
        name, arguments = arrays.attempt(node.op, _GRAPH_OPS[node.op], [node, *inputs], {})
        return _apply(context, _short_name(name), arguments, {})
