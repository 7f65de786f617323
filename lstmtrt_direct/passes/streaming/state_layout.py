"""Stores state batch-first, so that each stream has one row of it, wherever the model keeps its batch."""

from dataclasses import dataclass, replace

from ...schema import Dim, Graph, Value, dims
from ...schema.dims import Shape
from ...schema.sizes import Sizes
from .places import Place, divides, trail
from .time_axis import TimeAxis


@dataclass(frozen=True)
class StateLayout:
    """A tensor of `shape`, whose `axis` holds the `rows` of the batch behind `outer` other entries."""

    shape: Shape
    axis: int
    outer: Dim
    rows: Dim

    @property
    def stored_shape(self) -> Shape:
        return self.rows, *(size for axis, size in enumerate(self._split) if axis != self._row_axis)

    def of_rows(self) -> "StateLayout":
        """For a flag that is broadcast over this state."""
        return replace(self, shape=tuple(size if axis == self.axis else 1 for axis, size in enumerate(self.shape)))

    def stored(self, x: Value) -> Value:
        return x.reshape(*self._split).move(self._row_axis, 0)

    def restored(self, state: Value) -> Value:
        return state.move(0, self._row_axis).reshape(*self.shape)

    @property
    def _split(self) -> Shape:
        inner = self.shape[self.axis] // (self.outer * self.rows)
        parts = (*[self.outer] * (self.outer != 1), self.rows, *[inner] * (inner != 1))
        return *self.shape[: self.axis], *parts, *self.shape[self.axis + 1 :]

    @property
    def _row_axis(self) -> int:
        return self.axis + (self.outer != 1)


class Batch:
    """Where the batch lies in each value. It is the axis of that name, or else the sequence's first other axis."""

    def __init__(self, graph: Graph, time: TimeAxis) -> None:
        axes = [(port, axis) for port in graph.inputs for axis in range(len(port.shape))]
        named = [(port, axis) for port, axis in axes if port.shape[axis] == dims.symbol("batch")]
        others = [(port, axis) for port, axis in axes if time.axes.get(port.value) != axis]
        sources = named or [(port, axis) for port, axis in others if port.value in time.axes][:1] or others[:1]
        self._rows = next((port.shape[axis] for port, axis in sources), 1)
        start = {port.value: Place(axis, self._rows) for port, axis in sources if self._rows != 1}
        self._places = trail(graph, graph.infer(Sizes()), start)

    def leads(self, value: int, steps: Place) -> bool:
        """Whether the batch, and nothing else, is merged in front of these steps."""
        place = self._places.get(value)
        return place is not None and (place.axis, place.outer, self._rows) == (steps.axis, 1, steps.outer)

    def of_layer(self, sequence: int, rows: Dim, width: Dim) -> StateLayout:
        """For the state, (rows, width), of a layer that runs over this time-major sequence."""
        place = self._places.get(sequence)
        if self._rows == 1 or (place and place.axis == 1 and divides(place.outer * self._rows, rows)):
            return StateLayout((rows, width), 0, place.outer if place else 1, self._rows)
        return StateLayout((rows, width), 0, 1, rows)

    def of_state(self, shape: Shape) -> StateLayout | None:
        """For a state of a Scan. None if the rows of the batch share it."""
        axis = next((axis for axis, size in enumerate(shape) if size == self._rows), 0 if self._rows == 1 else None)
        return StateLayout(shape, axis, 1, self._rows) if shape and axis is not None else None

    def of_context(self, value: int, shape: Shape, time_axis: int) -> StateLayout:
        """For some steps of this value."""
        place = self._places.get(value)
        if place and place.axis != time_axis and divides(place.outer * self._rows, shape[place.axis]):
            return StateLayout(shape, place.axis, place.outer, self._rows)
        axis = next((axis for axis, size in enumerate(shape) if size == self._rows and axis != time_axis), 0)
        return StateLayout(shape, axis, 1, 1 if self._rows == 1 else shape[axis])
