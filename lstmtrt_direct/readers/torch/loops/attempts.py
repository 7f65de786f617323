"""Reads a model again and again, until every loop is either rolled or known to need unrolling."""

import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, TypeVar

from ...._errors import Error, Unsupported
from ....schema import Dim, dims
from ..context import PACKED_ROWS, Context

T = TypeVar("T")

_FEWEST_FIXED_STEPS = 32  # shorter loops of a fixed length are mostly over layers, and are cheap to unroll


class Unroll(BaseException):
    """Says why a loop cannot be rolled. It is no Exception, so that the model's own code does not catch it."""


class ReadAgain(BaseException):
    """Something has been added to the lessons."""


@dataclass
class Lessons:
    """What the earlier attempts have shown of each loop, by its place in the code."""

    unrolled: dict[Hashable, str] = field(default_factory=dict)  # and why
    forking: set[Hashable] = field(default_factory=set)  # both sides of a test of the index must be translated
    strides: dict[Hashable, int] = field(default_factory=dict)  # of `while` statements


@dataclass
class Attempt:
    caller: FrameType  # no frame above it belongs to the model
    lessons: Lessons
    begun: list[Hashable] = field(default_factory=list)  # the loops that it has tried to roll
    running: list[Hashable] = field(default_factory=list)  # those of them that have not ended
    test_their_index: set[Hashable] = field(default_factory=set)
    # For each comprehension that has ended, what turns its list into a tensor, or gives None for another list.
    unstacked: list[Callable[[Sequence[Any]], Any]] = field(default_factory=list)
    depth: int = 0  # of the loops that are running, in any step

    def begin(self, site: Hashable) -> None:
        self.begun.append(site)
        self.running.append(site)

    @contextmanager
    def rolling(self, site: Hashable) -> Iterator[None]:
        """Whatever goes wrong in the block is put down to this loop."""
        self.begin(site)
        yield
        self.running.remove(site)


_CURRENT: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


def current_attempt() -> Attempt | None:
    return _CURRENT.get()


def in_loop() -> bool:
    attempt = current_attempt()
    return attempt is not None and attempt.depth > 0


def is_worth_rolling(cx: Context, count: Dim) -> bool:
    count = cx.sizes.resolve(count)
    is_long = count >= _FEWEST_FIXED_STEPS if isinstance(count, int) else PACKED_ROWS not in dims.names(count)
    return is_long and current_attempt() is not None


@contextmanager
def one_call() -> Iterator[None]:
    """A call of the model's code. One that `branches` has broken off may have left a loop running."""
    attempt = current_attempt()
    assert attempt
    attempt.running.clear()
    attempt.unstacked.clear()
    yield
    if attempt.running:
        raise Unroll("the code leaves it early")


def with_rolled_loops(read: Callable[[], T]) -> T:
    """`read` must start afresh each time that it is called."""
    lessons = Lessons()
    while True:
        attempt = Attempt(sys._getframe(), lessons)
        token = _CURRENT.set(attempt)
        try:
            return read()
        except ReadAgain:
            continue
        except (Unroll, Error) as problem:
            if not attempt.begun and isinstance(problem, Unroll):
                raise Unsupported(f"the model keeps a list of steps from one call to the next: {problem}") from None
            if not attempt.begun:
                raise
            why = " ".join(str(problem).split())
        finally:
            _CURRENT.reset(token)
        blamed = attempt.running[-1:] or attempt.begun
        if untried := attempt.test_their_index.intersection(blamed) - lessons.forking:
            lessons.forking |= untried
        else:
            lessons.unrolled.update(dict.fromkeys(blamed, why))
