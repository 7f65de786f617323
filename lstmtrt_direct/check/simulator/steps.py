"""What a run executes: layers, and loops around lists of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from ..._errors import Error, located
from .kernels import Kernel
from .tensors import Array, NetworkTensor

Values = dict[NetworkTensor, Array]


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    kernel: Kernel
    inputs: tuple[NetworkTensor | None, ...]
    outputs: tuple[NetworkTensor, ...]

    def run(self, values: Values) -> None:
        try:
            result = self.kernel(*[tensor and values[tensor] for tensor in self.inputs])
        except (Error, ValueError, IndexError, TypeError) as error:  # NumPy refuses bad shapes as TensorRT would.
            raise Error(f"layer {self.name!r}: {error}") from error
        if len(self.outputs) == 1:
            output = self.outputs[0]
            values[output] = output.type.convert(result)
        else:
            values.update((output, output.type.convert(y)) for output, y in zip(self.outputs, result))


@dataclass(frozen=True)
class Iterator:
    name: str
    source: NetworkTensor
    current: NetworkTensor
    axis: int
    reverse: bool

    def read(self, values: Values, trip: int, count: int | None) -> Array:
        if self.reverse:
            if count is None:
                raise Error(f"layer {self.name!r}: a reverse iterator needs a COUNT limit to start from")
            trip = count - 1 - trip  # From the trip count, not from the tensor's length.
        source = values[self.source]
        if trip >= source.shape[self.axis]:
            raise Error(f"layer {self.name!r}: it reads step {trip} of an axis of size {source.shape[self.axis]}")
        return np.asarray(source.take(trip, self.axis))


@dataclass(frozen=True)
class Recurrence:
    name: str
    initial: NetworkTensor
    following: NetworkTensor
    current: NetworkTensor

    def advance(self, values: Values) -> Array:
        old, new = values[self.current], values[self.following]
        if new.shape != old.shape:
            raise Error(f"layer {self.name!r}: a recurrence keeps its shape, but {old.shape} became {new.shape}")
        return new


@dataclass(frozen=True)
class Scan:
    """A CONCATENATE or REVERSE loop output."""

    name: str
    source: NetworkTensor
    length: NetworkTensor
    result: NetworkTensor
    axis: int
    reverse: bool

    def stack(self, values: Values, rows: list[Array]) -> Array:
        length, like = _scalar(values, self.length), values[self.source]
        if len(rows) > length:
            raise Error(f"layer {self.name!r}: its length is {length}, but the loop took {len(rows)} trips")
        if any(row.shape != like.shape for row in rows):
            raise Error(f"layer {self.name!r}: its input changes shape from trip to trip")
        # TensorRT leaves arbitrary values beyond the last trip. Make them ones that nobody could rely on.
        junk = np.iinfo(like.dtype).max // 2 if like.dtype.kind == "i" else np.nan
        padded = rows + [np.full_like(like, junk)] * (length - len(rows))
        stacked = np.array(padded, like.dtype).reshape(length, *like.shape)
        return self.result.type.convert(np.moveaxis(stacked[::-1] if self.reverse else stacked, 0, self.axis))


@dataclass(eq=False)
class Loop:
    name: str
    limits: dict[str, NetworkTensor] = field(default_factory=dict)  # By kind: COUNT or WHILE.
    iterators: list[Iterator] = field(default_factory=list)
    recurrences: list[Recurrence] = field(default_factory=list)
    scans: list[Scan] = field(default_factory=list)
    last_values: dict[NetworkTensor, NetworkTensor] = field(
        default_factory=dict
    )  # From a result to the recurrence that it reads.
    condition: list["Layer | Loop"] = field(default_factory=list)
    body: list["Layer | Loop"] = field(default_factory=list)

    @property
    def variables(self) -> list[NetworkTensor]:
        return [iterator.current for iterator in self.iterators] + [each.current for each in self.recurrences]

    @property
    def entering(self) -> list[NetworkTensor]:
        """What must be known before the first trip."""
        return [
            *(limit for kind, limit in self.limits.items() if kind == "COUNT"),
            *(iterator.source for iterator in self.iterators),
            *(recurrence.initial for recurrence in self.recurrences),
            *(scan.length for scan in self.scans),
        ]

    @property
    def inputs(self) -> list[NetworkTensor]:
        following = [recurrence.following for recurrence in self.recurrences]
        return [*self.entering, *self.limits.values(), *following, *(scan.source for scan in self.scans)]

    @property
    def outputs(self) -> list[NetworkTensor]:
        return [*self.last_values, *(scan.result for scan in self.scans)]

    def run(self, values: Values) -> None:
        with located(f"loop {self.name!r}"):
            count = _scalar(values, self.limits["COUNT"]) if "COUNT" in self.limits else None
            values.update((recurrence.current, values[recurrence.initial]) for recurrence in self.recurrences)
            rows: list[list[Array]] = [[] for _ in self.scans]
            trip = 0
            while trip != count and self._condition_holds(values):
                self._take_trip(values, trip, count, rows)
                trip += 1
            if trip == 0 and self.scans:
                self._find_shapes(values)
            values.update((result, result.type.convert(values[read])) for result, read in self.last_values.items())
            values.update((scan.result, scan.stack(values, kept)) for scan, kept in zip(self.scans, rows))

    def _condition_holds(self, values: Values) -> bool:
        run_steps(self.condition, values)
        return "WHILE" not in self.limits or bool(_scalar(values, self.limits["WHILE"]))

    def _take_trip(self, values: Values, trip: int, count: int | None, rows: list[list[Array]]) -> None:
        for iterator in self.iterators:
            values[iterator.current] = iterator.read(values, trip, count)
        run_steps(self.body, values)
        for scan, kept in zip(self.scans, rows):
            kept.append(values[scan.source])
        # All at once, since one recurrence may follow another.
        values.update([(recurrence.current, recurrence.advance(values)) for recurrence in self.recurrences])

    def _find_shapes(self, values: Values) -> None:
        """A loop that took no trip still gives outputs of the right shape: run the body on zeros to learn it."""
        for iterator in self.iterators:
            source = values[iterator.source]
            values[iterator.current] = np.zeros(np.delete(source.shape, iterator.axis), source.dtype)
        run_steps([*self.condition, *self.body], values)


Step = Layer | Loop


def run_steps(steps: Iterable[Step], values: Values) -> None:
    for step in steps:
        step.run(values)


def _scalar(values: Values, tensor: NetworkTensor) -> int:
    value = values[tensor]
    if value.ndim != 0 or value < 0:
        raise Error(f"tensor {tensor.name!r} must be a scalar that is not negative, but is {value!r}")
    return int(value)
