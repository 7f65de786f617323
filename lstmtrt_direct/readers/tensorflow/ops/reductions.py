"""Ops that look along whole axes."""

from ...._errors import Unsupported
from ....schema import Value, arrays, compose
from ....schema.base import TensorType
from ....schema.ops.reductions import ReduceName
from ..pending import TopK
from ..shapes import number_in, numbers_in
from .table import Call, translates

_REDUCTIONS: dict[str, ReduceName] = {
    "Sum": "sum", "Mean": "mean", "Max": "max", "Min": "min", "Prod": "prod", "All": "min", "Any": "max",
}  # fmt: skip


@translates(*_REDUCTIONS)
def reduce(call: Call, x: Value, axes: Value) -> Value:
    distinct = sorted(set(map(x.axis, numbers_in(axes, "the axes"))))
    if x.shape == (0,) and call.node.op in ("Sum", "Prod"):  # of an empty part of a shape
        return compose.full(call.builder, [1] * call.attr("keep_dims", False), int(call.node.op == "Prod")).cast(x.kind)
    return x.reduce(_REDUCTIONS[call.node.op], distinct, call.attr("keep_dims", False)).cast(x.kind)


@translates("ArgMax", "ArgMin")
def argmax(call: Call, x: Value, axis: Value) -> Value:
    return (x if call.node.op == "ArgMax" else arrays.in_reverse_order(x)).argmax(number_in(axis, "the axis"))


@translates("TopKV2")
def top_k(call: Call, x: Value, k: Value) -> tuple[Value, ...]:
    if not call.attr("sorted", True):
        raise Unsupported("with sorted=False, TensorFlow does not say in which order the entries come")
    shape = (*x.shape[:-1], number_in(k, "the number of entries"))
    return call.builder.apply(TopK(types=(x.type.shaped(*shape), TensorType(kind="int", shape=shape))), x)


@translates("Softmax", "LogSoftmax")
def softmax(call: Call, x: Value) -> Value:
    return x.softmax(log=call.node.op == "LogSoftmax")


@translates("Cumsum", "Cumprod")
def cumulate(call: Call, x: Value, axis: Value) -> Value:
    if call.node.op == "Cumprod" and x.kind != "float":
        raise Unsupported("it is translated for floats only")
    function = arrays.cumsum if call.node.op == "Cumsum" else arrays.cumprod
    exclusive, reverse = call.attr("exclusive", False), call.attr("reverse", False)
    return function(x, number_in(axis, "the axis"), exclusive=exclusive, reverse=reverse)
