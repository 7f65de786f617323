"""What a graph records about a tensor: its type, its shape and, for a constant, its entries."""

from functools import cache
from typing import Any

import numpy as np

from ..._errors import Error, Unsupported
from ..._limits import MAX_NESTING, check_limit, check_tensor_size
from ...schema.base import DType, NDArray
from .files.framework import tensorflow
from .graph import IDENTITIES, SOURCES, VARIABLE_OPS, TensorRef, TfGraph, TfNode, made_by

DeclaredShape = tuple[int | None, ...]

# TensorFlow's DataType enum
TYPE_NAMES = {
    1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 7: "string", 8: "complex64", 9: "int64",
    10: "bool", 14: "bfloat16", 17: "uint16", 18: "complex128", 19: "float16", 20: "resource", 21: "variant",
}  # fmt: skip
# Ops that give a number for each string, and which of their inputs has the strings.
ENTRYWISE_STRING_OPS = {
    "LookupTableFind": 1, "LookupTableFindV2": 1, "StringToNumber": 0, "StringLength": 0,
    "StringToHashBucket": 0, "StringToHashBucketFast": 0, "StringToHashBucketStrong": 0,
}  # fmt: skip
_REFERENCE_OFFSET = 100
_PORT_TYPES: dict[str, DType] = {
    **dict.fromkeys(("float32", "float64", "float16", "bfloat16"), "float32"),
    **dict.fromkeys(("int32", "int16", "int8", "uint8", "uint16"), "int32"),
    "int64": "int64",
    "bool": "bool",
}
_PASSING_OPS = ("Identity", "Switch", "Enter", "Merge", "Exit")


def type_name(graph: TfGraph, tensor: TensorRef) -> str | None:
    node = graph[tensor]
    if (number := _defined_type(node, tensor.port)) is not None:
        return TYPE_NAMES.get(number % _REFERENCE_OFFSET)
    if node.op in _PASSING_OPS and not node.attributes and node.inputs:  # it was made here, from a function
        origin = made_by(graph, tensor, _PASSING_OPS)
        return None if graph[origin].op in _PASSING_OPS else type_name(graph, origin)
    numbers = (node.attr(name, None) for name in ("dtype", "T"))
    return next((TYPE_NAMES.get(each % _REFERENCE_OFFSET) for each in numbers if isinstance(each, int)), None)


def _defined_type(node: TfNode, port: int) -> int | None:
    """By TensorFlow's definition of the op, if it still has one."""
    definition = _definition(node.op)
    if definition is None or node.op == "VarHandleOp":
        return None
    defaults = {each.name: each.default_value for each in definition.attr}
    for output in definition.output_arg:
        if output.type_list_attr:
            listed = node.attr(output.type_list_attr, [])
            if not isinstance(listed, list):
                return None
            count, number = len(listed), listed[port] if 0 <= port < len(listed) else None
        else:
            count = node.attr(output.number_attr, 0) if output.number_attr else 1
            number = output.type or node.attr(output.type_attr, defaults[output.type_attr].type)
        if not isinstance(count, int) or port < count:
            return number if isinstance(number, int) and number else None
        port -= count
    return None


@cache
def _definition(op: str) -> Any:
    return tensorflow("tensorflow.python.framework.op_def_registry").get(op)


def port_type(name: str) -> DType:
    if name not in _PORT_TYPES:
        raise Unsupported(f"tensors of type {name} cannot enter an engine")
    return _PORT_TYPES[name]


def shape_of(graph: TfGraph, tensor: TensorRef) -> DeclaredShape | None:
    """None if not even the rank is recorded."""
    node = graph[tensor]
    recorded = [node.attr(name, None) for name in ("_output_shapes", "output_shapes")]
    protos = [each[tensor.port] for each in recorded if isinstance(each, list) and tensor.port < len(each)]
    if node.op == "VarHandleOp":  # that of the variable, not of its handle
        protos.clear()
    if node.op.startswith("Placeholder") or node.op in VARIABLE_OPS:
        protos.append(node.attr("shape", None))
    shapes = [_sizes(proto) for proto in protos if hasattr(proto, "unknown_rank")]
    if shapes:
        return next((shape for shape in shapes if shape is not None), None)
    if (implied := _implied_shape(graph, tensor)) is not None:
        return implied
    node = graph.behind(tensor)
    if node.op == "Reshape" and (target := graph.behind(node.input(1))).op == "Const":
        return tuple(int(size) if size >= 0 else None for size in entries_of(target.attr("value")).flat)
    return shape_of(graph, TensorRef(node.name)) if graph[tensor].op in IDENTITIES and node.op in SOURCES else None


def _implied_shape(graph: TfGraph, tensor: TensorRef) -> DeclaredShape | None:
    """For the tensors behind a front end, in a frozen graph that records no shapes."""
    node, port = graph[tensor], tensor.port
    if node.op in ENTRYWISE_STRING_OPS:
        keys = node.input(ENTRYWISE_STRING_OPS[node.op])
        return None if graph[keys].op in ENTRYWISE_STRING_OPS else shape_of(graph, keys)
    if node.op.startswith("ParseExample"):
        shapes, port = node.attr("dense_shapes", []), dense_feature_index(node, port)
    elif node.op.startswith("QueueDequeue"):
        shapes = graph[node.input(0)].attr("shapes", [])
    else:
        return None
    shape = _sizes(shapes[port]) if 0 <= port < len(shapes) else None
    return shape if shape is None or node.op in ("QueueDequeue", "QueueDequeueV2") else (None, *shape)


def dense_feature_index(parse: TfNode, port: int) -> int:
    """Each sparse feature has three outputs, which come first."""
    return port - 3 * len(parse.attr("sparse_types", []))


def describe(graph: TfGraph, tensor: TensorRef, shape: DeclaredShape | None = None) -> str:
    shape = shape_of(graph, tensor) if shape is None else shape
    sizes = "of unknown shape" if shape is None else f"[{', '.join('?' if n is None else str(n) for n in shape)}]"
    return " ".join(filter(None, [str(tensor), type_name(graph, tensor), sizes]))


def entries_of(proto: Any) -> NDArray:
    """The entries of a TensorProto."""
    shape = _sizes(proto.tensor_shape) if hasattr(proto, "tensor_shape") else None
    if shape is None or None in shape:
        raise Error("a constant has no definite shape; the file is damaged")
    check_tensor_size("a constant", [size or 0 for size in shape], item_bytes=8)
    try:
        return np.asarray(tensorflow().make_ndarray(proto))
    except (ValueError, TypeError, KeyError) as error:
        raise Error(f"a constant's entries do not fit its type and shape ({error}); the file is damaged") from None


def _sizes(proto: Any) -> DeclaredShape | None:
    check_limit("the rank of a tensor", len(proto.dim), MAX_NESTING // 2)
    return None if proto.unknown_rank else tuple(axis.size if axis.size >= 0 else None for axis in proto.dim)
