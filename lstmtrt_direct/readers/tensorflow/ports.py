"""The types and shapes of the tensors at which a graph is cut."""

from collections.abc import Collection, Iterable, Sequence

from ..._errors import Error, Unsupported, located
from ...schema import Dim, Value
from ...schema.base import DType, NDArray, kind_of
from .candidates import input_candidates
from .declared import ENTRYWISE_STRING_OPS, DeclaredShape, describe, port_type, shape_of, type_name
from .graph import SOURCES, TensorRef, all_inputs
from .loops.dispatch import translate_loop
from .reading import Reading
from .scope import Scope, missing_input
from .text.ends import picks_hash_bucket

SizeSources = dict[TensorRef, tuple[int, int]]  # a placeholder -> the position of an input, and one of its axes


def declare_input(reading: Reading, tensor: TensorRef, example: NDArray | None, *, is_checked: bool) -> Value:
    """Without `is_checked`, the example gives at most the type and the rank."""
    graph = reading.graph
    name, shape = type_name(graph, tensor), shape_of(graph, tensor)
    if shape == () and example is not None and example.ndim and graph[tensor].op == "Placeholder":
        shape = None  # early graphs wrote an unknown shape as that of a scalar
    if shape is None and graph[tensor].op not in SOURCES:
        shape = computed_shapes(reading, [tensor]).get(tensor)
    with located(f"the input {tensor}"):
        dtype: DType | None = port_type(name) if name else None
    if example is not None:
        dtype = dtype or port_type(example.dtype.name)
        shape = (None,) * example.ndim if shape is None else shape
    if dtype is None or shape is None:
        raise Error(
            f"the graph does not record the shape or the type of the input {describe(graph, tensor)}. Give "
            "example_inputs or, if it is a setting such as a keep probability, give it a value in the fact feeds"
        )
    axes: list[Dim | str | None] = [size if size is None else reading.loosened(size) for size in shape]
    axes = [size if size is None or isinstance(size, int) else str(size) for size in axes]
    if is_checked and example is not None:
        return reading.builder.input(str(tensor), dtype, axes, example.shape)
    reading.builder.sizes.examples |= {axis: size for axis, size in zip(axes, shape) if isinstance(axis, str) and size}
    return reading.builder.input(str(tensor), dtype, axes)


def declare_sizes(reading: Reading, tensors: Iterable[TensorRef]) -> dict[TensorRef, Dim]:
    """Placeholders such as a batch size get names, which the ops that use them must tie to the inputs' axes."""
    sizes = {tensor: reading.scratch() for tensor in tensors}
    for tensor, size in sizes.items():
        reading.given[tensor] = reading.builder.operand(size).reshape(*[1] * len(shape_of(reading.graph, tensor) or ()))
    return sizes


def size_source(tensor: TensorRef, size: Dim, inputs: Sequence[Value]) -> tuple[int, int]:
    builder = inputs[0].builder
    size = builder.sizes.resolve(size)
    for position, value in enumerate(inputs):
        if size in value.shape:
            axis = value.shape.index(size)
            builder.note(
                "changed", f"{tensor} was left out, since it must be the size of axis {axis} of input {position}"
            )
            return position, axis
    raise Unsupported(
        f"{tensor} gives a size that does not follow from the inputs' shapes, and an engine's shapes may depend on "
        f"shapes only. Give it a value, as in feeds={{{str(tensor)!r}: 1}}"
    )


def declare_absent(reading: Reading, tensors: Iterable[TensorRef]) -> None:
    """Placeholders that are neither inputs nor fed may still lend their shapes, as targets lend the batch size."""
    graph = reading.graph
    for tensor in tensors:
        name, shape = type_name(graph, tensor), shape_of(graph, tensor)
        if tensor not in reading.given and shape is not None and name and name.startswith(("float", "int", "bool")):
            sizes = [size if size is None else reading.loosened(size) for size in shape]
            reading.given[tensor] = reading.unknown(kind_of(port_type(name)), sizes, missing_input(tensor))


def declare_texts(reading: Reading, tensors: Iterable[TensorRef]) -> None:
    """Strings lend their shapes too. Those that were looked up have the shape of their ids."""
    graph = reading.graph
    for tensor in tensors:
        lookups = graph.downstream(
            [tensor.node], lambda node: node.op in ENTRYWISE_STRING_OPS or picks_hash_bucket(graph, node)
        )
        ids = (
            reading.given[each].shape
            for each in reading.given
            if each.node in lookups and graph[each].op not in SOURCES
        )
        shape: Sequence[Dim | None] | None = next(ids, shape_of(graph, tensor))
        if shape is None:
            raise Unsupported(f"the model reads the shape of the strings {tensor}, which the graph does not record")
        reading.given[tensor] = reading.unknown("int", shape, f"{tensor} is text, which cannot enter an engine")


def computed_shapes(like: Reading, tensors: Collection[TensorRef]) -> dict[TensorRef, DeclaredShape]:
    """For graphs that record no shapes: those of the tensors that can be translated from the placeholders."""
    needed = like.graph.upstream(tensors, all_inputs)
    reading = Reading(like.graph, like.variables, like.facts, {each.node for each in needed})
    reading.given |= {
        tensor: reading.builder.constant(v.array) for tensor, v in like.given.items() if v.array is not None
    }
    declare_absent(reading, input_candidates(like.graph, list(tensors)))
    scope, shapes = Scope(reading, translate_loop), {}
    for tensor in tensors:
        try:
            shape = scope.value(tensor).shape
        except Error:  # the caller falls back on an example, or does without
            continue
        shapes[tensor] = tuple(size if isinstance(size, int) else None for size in shape)
    return shapes
