"""Finds the loops of Python code that run over a dynamic axis.

`range`, `enumerate`, `zip`, `reversed` and `list` would ask for its size as a number, so they have stand-ins
(see `shadowing`) that keep a size. They act as the builtins do for anything else.
"""

from __future__ import annotations

import dis
import inspect
import operator
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

import torch

from ....schema import Dim, dims
from ..dispatch import Dispatcher
from ..shadowing import BUILTINS, ClassStandIn, calling_frame, shadow_ahead, shadow_the_caller, to_int
from ..size import Size, as_python
from ..source import found_at, resolved
from ..tensor import TracedTensor
from .attempts import current_attempt, is_worth_rolling, one_call
from .comprehensions import Comprehension, comprehension_indices, comprehensions
from .counting import CountingLoop, while_tests
from .lists import Steps
from .rolling import loop_indices
from .slots import is_library, traced


class _FrontEnd(NamedTuple):
    dispatch: Dispatcher
    outward: Callable[[Any], Any]


_JOINS = (torch.stack, torch.cat, torch.concat, torch.concatenate)
_FRONT_END: ContextVar[_FrontEnd | None] = ContextVar("front_end", default=None)


class _Indexed:
    """So many items, each a function of its index."""

    rest: Iterator[Any] | None = None  # what is left of an iterator, once it has been started

    def __init__(self, count: Dim, item: Callable[[Any], Any]) -> None:
        self.count, self.item = count, item
        self.cx = _front_end().dispatch.cx

    def plain(self) -> Iterator[Any]:
        shadow_the_caller()
        with self.cx.here():
            return map(self.item, range(self.cx.fix(self.count, "the code uses it as a plain number")))

    def backwards(self) -> Callable[[Any], Any]:
        return lambda index: self.item(as_python(self.cx, self.count - 1) - index)


class _Range(_Indexed):
    def __init__(self, start: Any, stop: Any, step: int) -> None:
        self.bounds = start, stop, step
        span = _front_end().dispatch.internal(stop - start if step > 0 else start - stop)
        super().__init__(dims.ceil_divide(span, abs(step)), lambda index: start + index * step)

    def _fixed(self) -> range:
        return range(*self.bounds)

    def __iter__(self) -> Iterator[Any]:
        return for_statement(self, sys._getframe(1)) or iter(self._fixed())

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and (key.start, key.stop, key.step) == (None, None, -1):
            start, _, step = self.bounds
            return _Range(self.backwards()(0), start - step, -step)
        return self._fixed()[key]

    def __len__(self) -> int:
        return len(self._fixed())

    def __eq__(self, other: object) -> bool:
        return self._fixed() == other

    def __getattr__(self, name: str) -> Any:
        return getattr(self._fixed(), name)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return range


class _Once(_Indexed):
    """An iterator, as `enumerate`, `zip` and `reversed` give."""

    steps: Steps | None = None  # the same items, if they are the entries of a tensor

    def __iter__(self) -> Iterator[Any]:
        if self.rest is None and (loop := for_statement(self, sys._getframe(1))):
            self.rest = ()  # type: ignore[assignment]
            return loop
        return self

    def __next__(self) -> Any:
        self.rest = self.plain() if self.rest is None else iter(self.rest)
        return next(self.rest)


def as_subscript(part: Any) -> Any:
    """PyTorch would take the items of `x[range(len(x)), last]` one by one."""
    return torch.arange(*part.bounds) if type(part) is _Range else part


def for_statement(iterable: Any, frame: FrameType) -> Iterator[Any] | None:
    """The items with which to roll the loop, if `frame` is starting a `for` statement over `iterable`."""
    found = None if _is_for_statement(frame, 0) else _comprehension(frame)
    if not (found or _is_for_statement(frame, 0)) or (items := _indexed(iterable)) is None:
        return None
    dispatch, outward = _front_end()
    loop = dispatch, (frame.f_code, frame.f_lasti), items.count, partial(_frames_from, frame)
    return map(items.item, comprehension_indices(*loop, found) if found else loop_indices(*loop, outward))


def _comprehension(frame: FrameType) -> Comprehension | None:
    if is_library(frame.f_code.co_filename) or dis.opname[frame.f_code.co_code[frame.f_lasti]] != "GET_ITER":
        return None
    found = found_at(frame, comprehensions)
    return found if found and any(resolved(found.function, frame) is each for each in _JOINS) else None


def _while_test(running: dict[Hashable, CountingLoop], margin: Dim) -> bool | None:
    frame = calling_frame()
    if not frame or not _FRONT_END.get() or not _has_own_variables(frame) or not found_at(frame, while_tests):
        return None
    if (key := (frame, frame.f_lineno)) not in running:
        dispatch, outward = _front_end()
        loop = CountingLoop(dispatch, (frame.f_code, frame.f_lineno), margin, partial(_frames_from, frame), outward)
        if not loop.can_be_rolled:
            return None
        shadow_the_caller()  # its test may take the length of a list of steps
        running[key] = loop
    if not (answer := running[key].goes_on(margin)):
        del running[key]
    return answer


def _front_end() -> _FrontEnd:
    front_end = _FRONT_END.get()
    assert front_end
    return front_end


def front_end_tensor(tensor: TracedTensor) -> Any:
    return _front_end().outward(tensor)


def _frames_from(frame: FrameType | None) -> list[Any]:
    attempt, frames = current_attempt(), []
    while attempt and frame and frame is not attempt.caller:
        if not is_library(frame.f_code.co_filename):
            frames.append(frame)
        frame = frame.f_back
    return frames


def _is_for_statement(frame: FrameType, ahead: int) -> bool:
    return _has_own_variables(frame) and frame.f_lasti in _for_statements(frame.f_code, ahead)


def _has_own_variables(frame: FrameType) -> bool:
    """What a generator has gathered is in none."""
    return not is_library(frame.f_code.co_filename) and not frame.f_code.co_flags & inspect.CO_GENERATOR


@lru_cache(maxsize=256)
def _for_statements(code: CodeType, ahead: int) -> set[int]:
    """The offsets of the instructions that lie `ahead` before the start of a `for` statement."""
    listed = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    return {
        listed[at - ahead].offset
        for at in range(1, len(listed) - 1)
        if (listed[at].opname, listed[at + 1].opname) == ("GET_ITER", "FOR_ITER") and listed[at - 1].opname != "SWAP"
    }


def _indexed(iterable: Any) -> _Indexed | None:
    """None for what is not worth rolling a loop over."""
    if _FRONT_END.get() is None:
        return None
    if isinstance(iterable, _Indexed):
        items = iterable if iterable.rest is None else None
    elif isinstance(iterable, Steps):
        items = _Indexed(iterable.length, iterable.__getitem__)
    elif type(iterable) is range:
        items = _Range(iterable.start, iterable.stop, iterable.step)
    elif hasattr(type(iterable), "as_vector"):  # what tolist() gave
        items = _Indexed(iterable.traced.shape[0], iterable.__getitem__)
    elif (tensor := traced(iterable)) and tensor.shape and not tensor.rows_of:
        items = _Indexed(tensor.shape[0], lambda index: torch.select(iterable, 0, index))
    else:
        items = None
    return items if items is not None and is_worth_rolling(items.cx, items.count) else None


def _range(*args: Any) -> Any:
    args = tuple(to_int(each) if (tensor := traced(each)) and tensor.value.kind == "int" else each for each in args)
    if not 1 <= len(args) <= 3 or not all(isinstance(each, int) for each in args):
        return None
    start, stop, step = (0, *args, 1)[:3] if len(args) == 1 else (*args, 1)[:3]
    is_open = isinstance(start, Size) or isinstance(stop, Size)
    if (step := operator.index(step)) and (is_open or _is_for_statement(sys._getframe(2), 1)):
        return _indexed(_Range(start, stop, step))
    return None


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    items = _taken(iterable)
    return items and _Once(items[0].count, lambda index: (start + index, items[0].item(index)))


def _reversed(iterable: Any) -> Any:
    items = None if isinstance(iterable, _Once | torch.Tensor) else _taken(iterable)
    if not items:
        return None
    backwards = _Once(items[0].count, items[0].backwards())
    backwards.steps = iterable[::-1] if isinstance(iterable, Steps) else None
    return backwards


def _list(*iterables: Any) -> Any:
    (items,) = iterables if len(iterables) == 1 else [None]
    if isinstance(items, _Once) and items.steps is not None and _taken(items):
        items = items.steps
    return items.copy() if isinstance(items, Steps) else None


def _sum(items: Any, start: Any = 0) -> Any:
    return start + items.stacked().sum(0) if isinstance(items, Steps) else sum(items, start)


def _zip(*iterables: Any, strict: bool = False) -> Any:
    parts = _taken(*iterables)
    if not parts:
        return None
    for part in parts:
        part.cx.sizes.same(parts[0].count, part.count, "the lengths of the sequences that are zipped")
    return _Once(parts[0].count, lambda index: tuple(part.item(index) for part in parts))


def _taken(*iterables: Any) -> list[_Indexed] | None:
    """All of them as indexed items, or None. Iterators among them count as used up."""
    parts = [part for part in map(_indexed, iterables) if part is not None]
    if len(parts) < len(iterables) or len({id(each) for each in parts}) < len(parts):
        return None
    if len({part.cx.sizes.example(part.count) for part in parts}) != 1:
        return None
    for each in iterables:
        if isinstance(each, _Once):
            each.rest = ()  # type: ignore[assignment]
    return parts


class _LoopBuiltin(ClassStandIn):
    """A call that its function answers with None is left to the builtin."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self._call(*args, **kwargs) if _FRONT_END.get() else None
        return self._real(*args, **kwargs) if result is None else result

    def __getitem__(self, key: Any) -> Any:
        return self._real[key]


BUILTINS.update(
    list=_LoopBuiltin(list, _list),
    range=_LoopBuiltin(range, _range),
    enumerate=_LoopBuiltin(enumerate, _enumerate),
    reversed=_LoopBuiltin(reversed, _reversed),
    sum=_sum,
    zip=_LoopBuiltin(zip, _zip),
)


@contextmanager
def loops_followed(module: Any, dispatch: Dispatcher, outward: Callable[[Any], Any]) -> Iterator[None]:
    """Let the module's own code loop over dynamic axes."""
    # A range of plain numbers touches no size, so nothing else would ask for its stand-in.
    classes = {kind for part in module.modules() for kind in type(part).__mro__}
    methods = [each for kind in classes for name, each in vars(kind).items() if not name.startswith("__")]
    shadow_ahead("range", [f for f in methods if type(f) is FunctionType and not is_library(f.__code__.co_filename)])
    token = _FRONT_END.set(_FrontEnd(dispatch, outward))
    running: dict[Hashable, CountingLoop] = {}
    dispatch.cx.while_test = partial(_while_test, running)
    try:
        with one_call():
            yield
    finally:
        while running:
            running.popitem()[1].close()
        _FRONT_END.reset(token)
