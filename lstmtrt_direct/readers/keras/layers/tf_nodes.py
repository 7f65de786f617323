"""The layers of TensorFlow 1.14 to 2.3 that each hold one node of a graph."""

from collections.abc import Callable
from typing import Any, TypeAlias

from pydantic import BaseModel, field_validator

from ...._errors import Unsupported
from .. import arrays
from ..call import Context
from ..nests import leaves
from ..table import translates
from .operations import Operation
from .tf_operations import apply_function

_FunctionCall: TypeAlias = tuple[str, list[Any], dict[str, Any]]

_PLAIN = {
    "Add": "add", "AddV2": "add", "Sub": "subtract", "Mul": "multiply", "RealDiv": "divide", "Pow": "pow",
    "Maximum": "maximum", "Minimum": "minimum", "Neg": "negative", "Abs": "abs", "Exp": "exp", "Log": "log",
    "Sqrt": "sqrt", "Rsqrt": "rsqrt", "Square": "square", "Tanh": "tanh", "Sigmoid": "sigmoid", "Relu": "relu",
    "Softmax": "softmax", "Identity": "identity", "ExpandDims": "expand_dims", "Transpose": "transpose",
    "Reshape": "reshape", "Tile": "tile", "ReverseV2": "reverse", "Shape": "shape",
}  # fmt: skip


class _Node(BaseModel):
    op: str
    attr: dict[str, dict[str, Any]] = {}

    def number(self, name: str) -> int:
        return int(self.attr.get(name, {}).get("i", 0))

    def flag(self, *names: str) -> bool:
        return any(self.attr.get(name, {}).get("b") for name in names)


def _plain(node: _Node, *inputs: Any) -> _FunctionCall:
    return _PLAIN[node.op], list(inputs), {}


def _reduction(node: _Node, x: Any, axis: Any) -> _FunctionCall:
    return node.op.lower(), [x, axis], {"keepdims": node.flag("keep_dims")}


def _product(node: _Node, a: Any, b: Any) -> _FunctionCall:
    return "matmul", [a, b, node.flag("transpose_a", "adj_x"), node.flag("transpose_b", "adj_y")], {}


def _squeeze(node: _Node, x: Any) -> _FunctionCall:
    return "squeeze", [x, [int(axis) for axis in node.attr["squeeze_dims"]["list"].get("i", [])] or None], {}


def _strided_slice(node: _Node, x: Any, begin: Any, end: Any, strides: Any) -> _FunctionCall:
    def entry(index: int) -> Any:
        def marked(mask: str) -> bool:
            return bool(node.number(f"{mask}_mask") >> index & 1)

        if marked("ellipsis") or marked("new_axis"):
            return ... if marked("ellipsis") else None
        if marked("shrink_axis"):
            return begin[index]
        return slice(None if marked("begin") else begin[index], None if marked("end") else end[index], strides[index])

    key = [entry(index) for index in range(len(begin))]
    return "getitem", [x, key[0] if len(key) == 1 else key], {}


_OPS: dict[str, Callable[..., _FunctionCall]] = {
    "ConcatV2": lambda node, *inputs: ("concat", [list(inputs[:-1]), inputs[-1]], {}),
    "Pack": lambda node, *inputs: ("stack", [list(inputs), node.number("axis")], {}),
    "Squeeze": _squeeze,
    "StridedSlice": _strided_slice,
}
_OPS |= dict.fromkeys(_PLAIN, _plain)
_OPS |= dict.fromkeys(("Sum", "Mean", "Max", "Min", "Prod"), _reduction)
_OPS |= dict.fromkeys(("MatMul", "BatchMatMul", "BatchMatMulV2"), _product)


@translates("Operations", "TensorFlowOpLayer")
class TensorFlowOpLayer(Operation):
    node_def: _Node
    constants: dict[int, Any]  # the inputs that are not tensors, by position

    @field_validator("node_def")
    @classmethod
    def _check_known(cls, node: _Node) -> _Node:
        if node.op not in _OPS:
            raise Unsupported(f"the op {node.op} has no translation; put it in a named Lambda layer and register that")
        return node

    def evaluate(self, context: Context, args: list[Any], kwargs: dict[str, Any]) -> Any:
        inputs = list(leaves(args))
        for position, constant in sorted(self.constants.items()):
            inputs.insert(max(0, min(position, len(inputs))), constant)
        node = self.node_def
        return apply_function(context, *arrays.attempt(node.op, _OPS[node.op], [node, *inputs], {}))
