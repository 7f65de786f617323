"""What a graph records about a tensor: its type, its shape and, for a constant, its entries."""

from typing import Any

import numpy as np

from ..._errors import Error, Unsupported
from ..._limits import MAX_NESTING, check_limit, check_tensor_size
from ...schema.base import DType, NDArray
from .files.framework import tensorflow
from .graph import IDENTITIES, VARIABLE_OPS, TensorRef, TfGraph

DeclaredShape = tuple[int | None, ...]

# The ops through which data enters a graph.
SOURCES = frozenset({
    "Placeholder", "PlaceholderV2", "IteratorGetNext", "IteratorGetNextSync", "QueueDequeueV2", "QueueDequeueManyV2",
    "QueueDequeueUpToV2", "QueueDequeue", "QueueDequeueMany",
})  # fmt: skip
# TensorFlow's DataType enum
TYPE_NAMES = {
    1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 7: "string", 8: "complex64", 9: "int64",
    10: "bool", 14: "bfloat16", 17: "uint16", 18: "complex128", 19: "float16", 20: "resource", 21: "variant",
}  # fmt: skip
_REFERENCE_OFFSET = 100
_PORT_TYPES: dict[str, DType] = {
    **dict.fromkeys(("float32", "float64", "float16", "bfloat16"), "float32"),
    **dict.fromkeys(("int32", "int16", "int8", "uint8", "uint16"), "int32"),
    "int64": "int64",
    "bool": "bool",
}
_FIXED_TYPES = {
    **dict.fromkeys(("Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"), "bool"),
    **dict.fromkeys(("LogicalAnd", "LogicalOr", "LogicalNot", "All", "Any", "IsFinite"), "bool"),
    **dict.fromkeys(("Mfcc", "AudioSpectrogram", "DecodeWav"), "float32"),
    **dict.fromkeys(("Shape", "Size", "Rank"), "int32"),
    **dict.fromkeys(("ArgMax", "ArgMin"), "int64"),
}


def type_name(graph: TfGraph, tensor: TensorRef) -> str | None:
    node = graph[tensor]
    listed = node.attr("output_types", None) or node.attr("component_types", None)
    explicit = [node.attr(name, None) for name in ("DstT", "out_type", "output_type", "Tout")]
    if isinstance(listed, list):
        explicit = listed[tensor.port : tensor.port + 1]
    if not any(explicit) and node.op in _FIXED_TYPES:
        return _FIXED_TYPES[node.op]
    numbers = [*explicit, *(node.attr(name, None) for name in ("dtype", "Tparams", "T", "Tidx"))]
    return next((TYPE_NAMES.get(each % _REFERENCE_OFFSET) for each in numbers if isinstance(each, int)), None)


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
    node = graph.behind(tensor)
    if node.op == "Reshape" and (target := graph.behind(node.input(1))).op == "Const":
        return tuple(int(size) if size >= 0 else None for size in entries_of(target.attr("value")).flat)
    return shape_of(graph, TensorRef(node.name)) if graph[tensor].op in IDENTITIES and node.op in SOURCES else None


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
