"""A typed graph of ops. Values are numbered, and nodes are in an order in which they can run."""

from collections.abc import Iterator
from typing import Any

from pydantic import SerializationInfo, ValidationInfo, field_serializer, field_validator

from .._errors import Error, located
from .._limits import MAX_RANK, MAX_SHAPE_CHARACTERS, check_limit
from .base import DType, Frozen, TensorType, kind_of
from .dims import Shape
from .op import OPS, Op
from .sizes import Sizes


class Node(Frozen):
    op: Op
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    origin: str = ""  # the layer, module or op of the source that it comes from

    @property
    def place(self) -> str:
        return self.origin or type(self.op).__name__

    @field_validator("op", mode="before")
    @classmethod
    def _load_op(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, dict):
            return value
        fields = dict(value)
        name = str(fields.pop("type", None))
        if name not in OPS:
            raise ValueError(f"unknown op {name!r}")
        return OPS[name].model_validate(fields, context=info.context)

    @field_serializer("op")
    def _save_op(self, op: Op, info: SerializationInfo) -> dict[str, Any]:
        return {"type": type(op).__name__, **op.model_dump(context=info.context)}


class Port(Frozen):
    """An input or an output."""

    name: str
    value: int
    dtype: DType
    shape: Shape

    @property
    def type(self) -> TensorType:
        return TensorType(kind=kind_of(self.dtype), shape=self.shape)


class Graph(Frozen):
    inputs: tuple[Port, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    def infer(self, sizes: Sizes) -> dict[int, TensorType]:
        """Check every node against its inputs, and give the type of every value."""
        types = {port.value: _bounded(port.type) for port in self.inputs}
        outer_place = sizes.place  # that of the node whose subgraph this is
        for node in self.nodes:
            sizes.place = node.place
            with located(node.place):
                if not all(value in types for value in node.inputs) or any(value in types for value in node.outputs):
                    raise Error("the node reads a value that does not exist yet, or writes one that does")
                results = node.op.output_types(sizes, [types[value] for value in node.inputs])
                if len(results) != len(node.outputs):
                    raise Error(f"the op has {len(results)} outputs, but the node lists {len(node.outputs)}")
                types.update(zip(node.outputs, map(_bounded, results)))
        sizes.place = outer_place
        if not all(value in types for value in self.outputs):
            raise Error("an output of the graph is never computed")
        return types

    def walk(self) -> Iterator[Node]:
        """Every node, those of subgraphs included."""
        for node in self.nodes:
            yield node
            if node.op.subgraph:
                yield from node.op.subgraph.walk()

    def pruned(self) -> "Graph":
        """Without the nodes that no output depends on."""
        needed, kept = set(self.outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.inputs)
                kept.append(node)
        return self.model_copy(update={"nodes": tuple(reversed(kept))})


def _bounded(tensor: TensorType) -> TensorType:
    """A few nodes can double a rank, or the length of a size, again and again."""
    check_limit("the rank of a tensor", tensor.rank, MAX_RANK)
    check_limit("the length of a shape, written out,", len(str(tensor.shape)), MAX_SHAPE_CHARACTERS)
    return tensor
