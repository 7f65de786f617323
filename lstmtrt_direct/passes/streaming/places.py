"""Where time lies in a tensor, and how an op moves it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

from ...schema import Dim, Graph, Node, dims, ops
from ...schema.base import TensorType
from ..axes import followed
from .sliding import Window, window_of

Types = Mapping[int, TensorType]


@dataclass(frozen=True)
class Place:
    """A reshape may have merged the `steps` into an axis, behind `outer` other entries.

    A chunk's tensor holds the whole sequence's entries from where the chunk starts, and `surplus` more steps than
    the chunk advances by. Only its last `unsure` steps may differ, since they have seen padding in place of the future.
    """

    axis: int
    steps: Dim
    outer: Dim = 1
    surplus: Dim = 0
    unsure: Dim = 0
    is_uniform: bool = False  # the same at every step, so it fits whatever it is joined with

    @property
    def chunk(self) -> Dim:
        return self.steps - self.surplus

    @property
    def is_whole(self) -> bool:
        return self.surplus == self.unsure == 0


def moved(node: Node, types: Types, places: Mapping[int, Place]) -> dict[int, Place]:
    """The place of time in each output that has it. Nothing has it if the node mixes the steps."""
    op, (output, *finals) = node.op, node.outputs
    given = [places[value] for value in node.inputs if value in places]
    place, *others = [each for each in given if not each.is_uniform] or given
    if any((other.steps, other.outer, other.surplus) != (place.steps, place.outer, place.surplus) for other in others):
        return {}
    place = replace(place, unsure=reduce(dims.maximum, (other.unsure for other in others), place.unsure))
    axes = {value: places[value].axis for value in node.inputs if value in places}
    if isinstance(op, ops.Recurrent):
        if all(axis == row_axes(node)[value] for value, axis in axes.items()):
            return {output: replace(place, axis=1), **dict.fromkeys(finals, replace(place, axis=0))}
        return {output: place} if place.axis == 0 and any(row_axes(node)[value] for value in axes) else {}
    if isinstance(op, ops.Scan):
        runs_along = all(axis == 0 and value in op.sequences(node.inputs) for value, axis in axes.items())
        return dict.fromkeys(op.time_axes(node.outputs), place) if runs_along else {}
    if isinstance(op, ops.Reshape):
        found = _regrouped(place, types[node.inputs[0]].shape, types[output].shape)
        return {output: found} if found else {}
    if (axis := followed(node, types, axes)) is not None:
        return dict.fromkeys(node.outputs, replace(place, axis=axis))
    window = sliding(node, types, places)
    if window is None or window.stride < 1:
        return {}
    steps = types[output].shape[place.axis]
    unsure = dims.maximum(steps - window.settled(place.steps - place.unsure), 0)
    return {output: Place(place.axis, steps, 1, steps - place.chunk * window.growth // window.stride, unsure)}


def row_axes(node: Node) -> dict[int, int]:
    """The batch axis of each input of a Recurrent node."""
    return {value: 1 if value in node.op.sequences(node.inputs) else 0 for value in node.inputs}


def sliding(node: Node, types: Types, places: Mapping[int, Place]) -> Window | None:
    """How the node slides along time, if it does."""
    (position, place), *others = [(at, places[value]) for at, value in enumerate(node.inputs) if value in places]
    if others or types[node.inputs[position]].shape[place.axis] != place.steps:
        return None
    return window_of(node.op, [types[value] for value in node.inputs], position, place.axis)


def trail(graph: Graph, types: Types, start: Mapping[int, Place]) -> dict[int, Place]:
    """Every value that an axis of the inputs reaches."""
    places = dict(start)
    for node in graph.nodes:
        if any(value in places for value in node.inputs):
            places.update(moved(node, types, places))
    return places


def reshaped(place: Place, old: dims.Shape, new: dims.Shape) -> Place | None:
    """The same steps after a reshape, if they still lie within one axis."""
    ahead = dims.product(old[: place.axis]) * place.outer
    for axis, size in enumerate(new):
        front = dims.product(new[:axis])
        if divides(front, ahead) and divides(ahead * place.steps, front * size):
            return replace(place, axis=axis, outer=ahead // front)
    return None


def divides(part: Dim, whole: Dim) -> bool:
    return whole // part * part == whole


def _regrouped(place: Place, old: dims.Shape, new: dims.Shape) -> Place | None:
    """As `reshaped`, but the steps fill the rest of their axis: a reshape may stack frames, or split each in parts."""
    ahead = dims.product(old[: place.axis]) * place.outer
    fronts = [dims.product(new[:axis]) for axis in range(len(new))]
    if place.steps == 1:
        alone = [axis for axis, size in enumerate(new) if (fronts[axis], size) == (ahead, 1)]
        return replace(place, axis=alone[-1], outer=1) if alone else reshaped(place, old, new)
    for axis, (front, size) in enumerate(zip(fronts, new)):
        if divides(front, ahead) and divides(ahead, front * size) and (steps := front * size // ahead) != 1:
            if not all(divides(place.steps, count * steps) for count in (place.surplus, place.unsure)):
                return None
            surplus, unsure = (count * steps // place.steps for count in (place.surplus, place.unsure))
            return Place(axis, steps, ahead // front, surplus, unsure, place.is_uniform)
    # The axes in front may agree only by a condition, as dynamic channels that are reshaped to a number do.
    behind = old[place.axis], dims.product(old[place.axis + 1 :])
    alike = (axis for axis, size in enumerate(new) if (size, dims.product(new[axis + 1 :])) == behind)
    return next((replace(place, axis=axis) for axis in alike), None)
