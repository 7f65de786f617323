"""Lists of tensors with one entry for each step: what `unbind` gives, and what a loop appends to."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import torch

from ....schema import Dim
from ..constants import mapped
from ..context import Context
from ..shadowing import shadow_the_caller
from ..size import as_dim, as_python
from ..tensor import Memory, TracedTensor
from .attempts import Unroll, current_attempt, is_worth_rolling
from .slots import traced

if TYPE_CHECKING:
    from ..dispatch import Dispatcher

_EDITS = ("__setitem__", "__delitem__", "__imul__", "clear", "pop", "remove", "sort")
_QUESTIONS = ("__contains__", "__eq__", "__ne__", "__mul__", "__rmul__", "count", "index")


def _refuse(*_: object, **__: object) -> NoReturn:
    raise Unroll("the code edits or searches a list of its steps")


def _refusing(*names: str) -> Callable[[Any], Any]:
    def decorate(kind: Any) -> Any:
        for name in names:
            setattr(kind, name, _refuse)
        return kind

    return decorate


class Steps:
    """The tensors in `front`, then the entries of `run` along its first axis, then those in `back`.

    It holds the tensors of whichever front end made it. Where Python needs its length as a number, the axis is fixed.
    """

    watched = ("front", "run", "back")

    def __new__(cls, *_: Any) -> Any:
        return super().__new__(cls)

    def __init__(self, dispatch: Dispatcher, run: Any, front: Sequence[Any] = (), back: Sequence[Any] = ()) -> None:
        self.dispatch, self.run = dispatch, run
        self.front, self.back = (each.copy() if isinstance(each, Steps) else list(each) for each in (front, back))

    def copy(self) -> Any:
        return StepList(self.dispatch, self.run, self.front, self.back)

    def mapped(self, change: Callable[[Any], Any]) -> Steps:
        return type(self)(self.dispatch, change(self.run), mapped(self.front, change), mapped(self.back, change))

    @property
    def length(self) -> Dim:
        ends = (each.length if isinstance(each, Steps) else len(each) for each in (self.front, self.back))
        return sum(ends, _shape(self.run)[0])

    def stacked(self) -> Any:
        if not self.front and not self.back:
            return self.run
        parts = [[self._call("stack", each)] if each else [] for each in (self.front, self.back)]
        joined = self._call("cat", [*parts[0], self.run, *parts[1]])
        # A write to the copy must not go unnoticed.
        copy, original = traced(joined), traced(self.run)
        assert copy and original
        copy.memory = Memory(copy.value, original.memory)
        return joined

    def _call(self, name: str, *args: Any) -> Any:
        return (
            self.dispatch(name, *args) if isinstance(self.run, TracedTensor) else getattr(torch.ops.aten, name)(*args)
        )

    def _of(self, run: Any) -> Steps:
        return type(self)(self.dispatch, run)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            is_last = type(key) is int and key == -1
            return self.back[-1] if is_last and self.back else self._call("select", self.stacked(), 0, key)
        start, stop, step = key.start, key.stop, 1 if key.step is None else operator.index(key.step)
        if (start, stop, step) == (None, None, -1):
            return self._of(self._call("flip", self.stacked(), [0]))
        if step < 0:
            return [self[index] for index in range(len(self))[key]]
        if type(start) is int and type(self.front) is list and (start, stop, step) == (len(self.front), None, 1):
            return type(self)(self.dispatch, self.run, (), self.back)
        return self._of(self._call("slice", self.stacked(), 0, start, stop, step))

    def open_length(self) -> Any:
        return as_python(self.dispatch.cx, self.length)

    def __len__(self) -> int:
        shadow_the_caller()
        with self.dispatch.cx.here():
            return self.dispatch.cx.fix(self.length, "the code takes its entries one by one")

    def __iter__(self) -> Iterator[Any]:
        from .python import for_statement  # which imports this module

        return for_statement(self, sys._getframe(1)) or (self[index] for index in range(len(self)))

    def __reversed__(self) -> Iterator[Any]:
        return (self[index] for index in reversed(range(len(self))))

    def __bool__(self) -> bool:
        return bool(self.open_length())

    def __add__(self, more: Iterable[Any]) -> Steps:
        back = more if isinstance(more, Steps) and not self.back else [*self.back, *more]
        return type(self)(self.dispatch, self.run, self.front, back)  # type: ignore[arg-type]

    def __radd__(self, more: Iterable[Any]) -> Steps:
        return type(self)(self.dispatch, self.run, [*more, *self.front], self.back)


@_refusing(*_QUESTIONS)
class StepTuple(Steps, tuple[Any, ...]):  # type: ignore[misc]
    pass


@_refusing(*_EDITS, *_QUESTIONS)
class StepList(Steps, list[Any]):  # type: ignore[misc]
    def append(self, item: Any) -> None:
        self.back.append(item)

    def extend(self, items: Iterable[Any]) -> None:
        self.back.extend(items)

    def __iadd__(self, items: Iterable[Any]) -> StepList:
        self.extend(items)
        return self

    def insert(self, index: Any, item: Any) -> None:
        self.front.insert(0, item) if index == 0 else _refuse()

    def reverse(self) -> None:
        self.run, self.front, self.back = self[::-1].run, [], []


@_refusing(*_EDITS, *_QUESTIONS, "__add__", "__radd__", "__iter__", "__reversed__", "copy", "reverse")
class Growing(list[Any]):
    """Takes the place of a list while a loop adds to it. The code may look at the latest entry only."""

    watched = ("latest",)

    def __init__(self, cx: Context, earlier: Sequence[Any], latest: Any, step: Dim) -> None:
        self.cx, self.earlier, self.latest, self._step = cx, earlier, latest, step
        self.was_read = False
        self.ends: list[int] = []  # where this step has added entries: 0 or -1

    def append(self, item: Any) -> None:
        self.latest = item
        self.ends.append(-1)

    def insert(self, index: Any, item: Any) -> None:
        self.latest = item if index == 0 and not self.earlier else _refuse()
        self.ends.append(0)

    def extend(self, items: Iterable[Any]) -> None:
        for item in items:
            self.append(item)

    def __iadd__(self, items: Iterable[Any]) -> Growing:  # type: ignore[misc]
        self.extend(items)
        return self

    def __getitem__(self, key: Any) -> Any:
        if as_dim(key) not in (-1, as_dim(self.open_length() - 1)):
            raise Unroll("a step reads an earlier step's entry of a list, other than the last")
        self.was_read = True
        return self.latest

    def open_length(self) -> Any:
        return as_python(self.cx, len(self.earlier) + self._step + len(self.ends))

    def __len__(self) -> int:
        shadow_the_caller()
        _refuse()

    def __bool__(self) -> bool:
        return True


def intercepted(dispatch: Dispatcher, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The result of an op that splits a tensor into steps, or joins them. None for any other call."""
    if name not in ("unbind", "split", "chunk", "stack", "cat", "concat", "concatenate"):
        return None
    if not (attempt := current_attempt()) or not args or set(kwargs) - {"dim", "axis"}:
        return None
    x, *rest = args
    count = rest.pop(0) if name in ("split", "chunk") and rest else None
    axis = next(iter([*rest, *kwargs.values()]), 0)
    if isinstance(x, Steps):
        return _joined(dispatch, x.stacked(), axis, name == "stack")
    for stacked in reversed(attempt.unstacked if isinstance(x, list) and len(x) == 2 else []):
        if (run := stacked(x)) is not None:
            attempt.unstacked.remove(stacked)
            return _joined(dispatch, run, axis, name == "stack")
    if type(x) is not TracedTensor or x.rows_of or type(axis) is not int:
        return None
    axis = x.value.axis(axis)
    is_stepwise = name == "unbind" or (count is not None and count == (1 if name == "split" else x.shape[axis]))
    if not is_stepwise or not is_worth_rolling(dispatch.cx, x.shape[axis]):
        return None
    run = dispatch("movedim", x, axis, 0)
    return StepTuple(dispatch, run if name == "unbind" else dispatch("unsqueeze", run, axis + 1))


def _joined(dispatch: Dispatcher, run: Any, axis: int, adds_axis: bool) -> Any:
    if adds_axis:
        return dispatch("clone", dispatch("movedim", run, 0, axis))
    axis %= len(_shape(run)) - 1
    return dispatch("clone", dispatch("flatten", dispatch("movedim", run, 0, axis), axis, axis + 1))


def _shape(item: Any) -> tuple[Dim, ...]:
    tensor = traced(item)
    assert tensor
    return tensor.shape
