"""Slices whose ends are a tensor's entries, as in `mask[row, :length] = 1` and `y[row, :length].mean(0)`."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...schema import Value, arrays, compose, dims
from ...schema.matching import uniform
from .context import Context
from .tensor import Memory, TracedTensor, Undetermined

_PARAMETERS = {"slice": ("x", "dim", "start", "end", "step"), "narrow": ("x", "dim", "start", "length")}


def ragged_slice(cx: Context, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> TracedTensor | None:
    """None for any other call."""
    given = dict(zip(_PARAMETERS.get(name, ()), args)) | dict(kwargs)
    ends = [cx.value(given[key]) for key in ("start", "end", "length") if type(given.get(key)) is TracedTensor]
    if name not in _PARAMETERS or all(cx.known_dim(each) is not None for each in ends):
        return None
    x = given["x"]
    if type(x) is not TracedTensor or x.rows_of or given.get("step", 1) != 1 or any(end.kind != "int" for end in ends):
        return None
    axis = cx.value(x).axis(given.get("dim", 0))
    length = x.shape[axis]

    def position(item: Any) -> Value:
        return arrays.clip(arrays.from_front(cx.value(item).reshape(), length), 0, length)

    start = None if given.get("start") in (None, 0) else position(given["start"])
    if name == "narrow":
        count = cx.value(given["length"]).reshape()
    else:
        end = cx.value(length) if given.get("end") is None else position(given["end"])
        count = end if start is None else (end - start).binary("max", 0)
    ragged = cx.ragged_axis(count.reshape(1) + 1)  # a name stands for at least 1, but the slice may be empty
    ragged.is_slice = True
    if cx.depends_on_data(length):
        bounds = {each.name: bound for each in cx.ragged_axes.values() if (bound := each.bound or each.cut_from)}
        length = dims.substitute(length, bounds)
    ragged.bound = None if cx.depends_on_data(length) else length + 1
    if (example := cx.sizes.example(length)) is not None:
        cx.sizes.examples[ragged.name] = example + 1
    return TracedTensor(_Window(x, axis, start, count, dims.symbol(ragged.name) - 1), x.dtype)


class _Window(Memory):
    """Filling it with a number needs no axis of a ragged size."""

    def __init__(self, x: TracedTensor, axis: int, start: Value | None, count: Value, size: dims.Dim) -> None:
        self._axis, self._start, self._count, self._size = axis, start, count, size
        super().__init__(self._shown(x.value), x.memory, self._shown)

    def _shown(self, whole: Value) -> Value:
        positions = compose.arange(whole.builder, self._size)
        return whole.take(positions if self._start is None else positions + self._start, self._axis)

    def written_into(self, whole: Value, new: Value) -> Value | Undetermined:
        positions = compose.arange(whole.builder, whole.shape[self._axis])
        positions = positions if self._start is None else positions - self._start
        inside = arrays.along((positions > -1) & (positions < self._count), self._axis, whole.rank)
        number = uniform(new)
        entries = new.take(positions, self._axis) if number is None else whole.builder.operand(number, whole.kind)
        return compose.where(inside, entries, whole)
