"""A PyTorch tensor while a model is being read: a Value that in-place ops may replace, also through views."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ..._errors import Unsupported
from ...schema import Dim, Value, compose, dims, ops
from ...schema.base import STORED_TYPE, Kind
from ...schema.dims import Shape
from ...schema.matching import ancestry

# In the order of promotion.
DTYPES: dict[str, Kind] = {
    "bool": "bool",
    **dict.fromkeys(("uint8", "int8", "int16", "int32", "int64"), "int"),
    **dict.fromkeys(("float16", "bfloat16", "float32", "float64"), "float"),
}
DEFAULT_DTYPE: dict[Kind, str] = {"bool": "bool", "int": "int64", "float": "float32"}


def kind_of_dtype(dtype: str) -> Kind:
    if dtype not in DTYPES:
        raise Unsupported(f"tensors of type {dtype} have no translation; use floats, integers or booleans")
    return DTYPES[dtype]


@dataclass(frozen=True)
class Packing:
    """How a packed sequence is held here: all time * batch rows, padding included, in the caller's own order."""

    time: Dim
    batch: Dim
    lengths: Value
    order: Value | None  # the permutation by which PyTorch has sorted the batch


class Undetermined:
    """What memory holds after a write to a tensor that may or may not share it."""


class Memory:
    """Entries of its own, or those of `base`. Without `view`, only PyTorch's strides could tell which."""

    def __init__(self, value: Value, base: Memory | None = None, view: Callable[[Value], Value] | None = None) -> None:
        self.last = value
        self._content: Value | Undetermined = value
        self._base, self._view = base, view
        self._base_content = base.read() if base else None

    @property
    def owner(self) -> Memory:
        """What this is a view of, or else itself."""
        return self._base.owner if self._base and self._view else self

    def bases(self) -> Iterator[Memory]:
        """Itself, and all that a write to it may reach."""
        yield self
        if self._base:
            yield from self._base.bases()

    def read(self) -> Value | Undetermined:
        if self._base and (current := self._base.read()) is not self._base_content:
            self._base_content = current
            self._content = self._view(current) if self._view and isinstance(current, Value) else Undetermined()
        return self._content

    def write(self, new: Value | Undetermined) -> None:
        self._content = new
        if isinstance(new, Value):
            self.last = new
        if self._base:
            old = self._base.read()
            if self._view and isinstance(old, Value) and isinstance(new, Value):
                self._base.write(self.written_into(old, new))
            else:
                self._base.write(Undetermined())
            self._base_content = self._base.read()

    def written_into(self, whole: Value, new: Value) -> Value | Undetermined:
        """What the base holds once this view of it holds `new`."""
        assert self._view
        return _written_through(self._view, whole, new)


@dataclass(eq=False)
class TracedTensor:
    memory: Memory
    dtype: str
    rows_of: Packing | None = None  # set on a packed sequence's data
    is_number: bool = False  # it stands for a Python number, which += must not change

    @classmethod
    def of(cls, value: Value, dtype: str | None = None) -> TracedTensor:
        return cls(Memory(value), dtype or DEFAULT_DTYPE[value.kind])

    @property
    def value(self) -> Value:
        content = self.memory.read()
        if isinstance(content, Undetermined):
            raise Unsupported(
                "this tensor may share memory with one that was changed in place (after reshape, contiguous or "
                "expand); use the op that is not in place, or clone() first"
            )
        return content

    @property
    def shape(self) -> Shape:
        return self.memory.last.shape


def ancestors(values: Iterable[Value], since: int = 0) -> list[Value]:
    """The values and all that they are computed from, in order, leaving out those numbered below `since`."""
    found = ancestry(values, lambda value: value.inputs if value.id >= since else ())
    return sorted((value for value in found if value.id >= since), key=lambda value: value.id)


def _written_through(view: Callable[[Value], Value], old: Value, new: Value) -> Value | Undetermined:
    """`old` with the entries that `view` shows replaced by `new`, found by undoing the view's ops one by one."""
    # A stand-in keeps the ops from being folded away where `old` is a constant.
    shown = view(old.builder.subgraph().input("base", STORED_TYPE[old.kind], old.shape))
    steps = [value.node.op for value in ancestors([shown]) if value.node]
    if not all(isinstance(op, ops.Reshape | ops.Transpose | ops.Slice) for op in steps):
        return Undetermined()
    before = [old]
    for op in steps[:-1]:
        before.append(old.builder.apply(op, before[-1])[0])
    for op, whole in reversed(list(zip(steps, before))):
        if isinstance(op, ops.Reshape):
            new = new.reshape(*whole.shape)
        elif isinstance(op, ops.Transpose):
            new = new.transpose(*map(op.order.index, range(new.rank)))
        elif isinstance(op, ops.Slice):
            new = spliced(whole, op, new)
    return new


class Splice(NamedTuple):
    whole: Value
    cut: ops.Slice
    part: Value


# How a value was written, by which a loop that fills a tensor step by step is known.
SPLICES: WeakKeyDictionary[Value, Splice] = WeakKeyDictionary()


def spliced(whole: Value, cut: ops.Slice, part: Value) -> Value:
    """`whole`, with `part` in place of what `cut` takes."""
    result = _spliced(whole, cut, part)
    if result is not part:
        SPLICES[result] = Splice(whole, cut, part)
    return result


def _spliced(whole: Value, cut: ops.Slice, new: Value) -> Value:
    length = whole.shape[cut.axis]
    if cut.step == 1 and not dims.names(cut.start, cut.size, length):
        start, stop = dims.fixed(cut.start), dims.fixed(cut.start + cut.size)
        front, back = _pieces(whole, cut.axis, 0, start), _pieces(whole, cut.axis, stop, dims.fixed(length))
        return compose.concat([*front, new, *back], cut.axis)
    offset = compose.arange(whole.builder, length) - cut.start
    position = offset // cut.step
    inside = (offset > -1) & (position < cut.size) & offset.equal(position * cut.step)
    return compose.where(
        inside.reshape(length, *[1] * (whole.rank - cut.axis - 1)), new.take(position, cut.axis), whole
    )


def _pieces(whole: Value, axis: int, start: int, stop: int) -> list[Value]:
    """Entries start:stop, taken from the parts of a join, so that `out[t] = h` in a loop ends as one stack."""
    joined = whole.node and isinstance(whole.node.op, ops.Concat) and whole.node.op.axis == axis
    parts = whole.inputs if joined and not dims.names(*(part.shape[axis] for part in whole.inputs)) else (whole,)
    pieces = []
    for part in parts:
        size = dims.fixed(part.shape[axis])
        first, end = max(start, 0), min(stop, size)
        if first < end:
            pieces.append(part.narrow(axis, first, end - first))
        start, stop = start - size, stop - size
    return pieces
