"""Where time lies in a tensor, and how an op moves it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...schema import Dim, Graph, Node, dims, ops
from ...schema.base import TensorType
from ..axes import followed


@dataclass(frozen=True)
class Place:
    """A reshape may have merged the `steps` into an axis, behind `outer` other entries.

    A chunk's tensor holds the whole sequence's entries from where the chunk starts. Only its last `unsure` steps
    may differ, since they have seen padding in place of the future.
    """

    axis: int
    steps: Dim
    outer: Dim = 1
    unsure: int = 0


def moved(node: Node, types: Mapping[int, TensorType], places: Mapping[int, Place]) -> Place | None:
    """The place of time in the node's first output, or None if the node mixes the steps."""
    op, result = node.op, types[node.outputs[0]].shape
    place, *others = (places[value] for value in node.inputs if value in places)
    if any((other.steps, other.outer) != (place.steps, place.outer) for other in others):
        return None
    if isinstance(op, ops.Recurrent):
        sequences = node.inputs[: 2 if op.padding == "mask" else 1]
        return place if place.axis == 0 and any(value in places for value in sequences) else None
    if isinstance(op, ops.Reshape):
        return reshaped(place, types[node.inputs[0]].shape, result)
    if (
        axis := followed(node, types, {value: places[value].axis for value in node.inputs if value in places})
    ) is not None:
        return replace(place, axis=axis, unsure=max(each.unsure for each in (place, *others)))
    if node.inputs[0] not in places or types[node.inputs[0]].shape[place.axis] != place.steps:
        return None
    if (added := _added_at_end(op, place)) is None:
        return None
    unsure = max(place.unsure + added, 0) if isinstance(added, int) else 0
    return Place(place.axis, result[place.axis], unsure=unsure)


def time_inputs(graph: Graph, types: Mapping[int, TensorType], first: Node) -> dict[int, Place]:
    """The inputs that are cut into chunks, given the first Recurrent node."""
    candidates = [
        (port.value, Place(axis, size)) for port in graph.inputs for axis, size in enumerate(port.shape) if size != 1
    ]
    if names := dims.names(types[first.inputs[0]].shape[0]):
        return {value: place for value, place in candidates if str(place.steps) in names}
    # Fixed sizes do not say what they are: see which axes become the steps of a layer, and which join those.
    trails = [_trail(graph, types, value, place) for value, place in candidates]
    sequences = {node.outputs[0] for node in graph.nodes if isinstance(node.op, ops.Recurrent)}
    main = {mark for trail in trails if not sequences.isdisjoint(trail) for mark in trail.items()}
    return dict(candidate for candidate, trail in zip(candidates, trails) if not main.isdisjoint(trail.items()))


def _trail(graph: Graph, types: Mapping[int, TensorType], value: int, place: Place) -> dict[int, Place]:
    places = {value: place}
    for node in graph.nodes:
        if any(each in places for each in node.inputs) and (found := moved(node, types, places)):
            places[node.outputs[0]] = found
    return places


def _added_at_end(op: object, place: Place) -> Dim | None:
    """For an op that slides along time, how many steps it appends."""
    if isinstance(op, ops.Pad):
        return op.after
    if isinstance(op, ops.Slice):
        return op.start + op.size - place.steps
    if isinstance(op, ops.Convolve | ops.Pool) and place.axis >= 2:
        return op.pads[place.axis - 2][1]
    return None


def reshaped(place: Place, old: dims.Shape, new: dims.Shape) -> Place | None:
    def divides(part: Dim, whole: Dim) -> bool:
        return whole // part * part == whole

    ahead = dims.product(old[: place.axis]) * place.outer
    for axis, size in enumerate(new):
        front = dims.product(new[:axis])
        if divides(front, ahead) and divides(ahead * place.steps, front * size):
            return replace(place, axis=axis, outer=ahead // front)
    return None
