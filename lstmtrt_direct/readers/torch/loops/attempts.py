"""Reads a model again and again, until every loop is either rolled or known to need unrolling."""

import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import TypeVar

from ...._errors import Error, Unsupported
from ....schema import Dim
from ..context import Context

T = TypeVar("T")

_FEWEST_FIXED_STEPS = 32  # shorter loops of a fixed length are mostly over layers, and are cheap to unroll


class Unroll(BaseException):
    """Says why a loop cannot be rolled. It is no Exception, so that the model's own code does not catch it."""


@dataclass
class Attempt:
    caller: FrameType  # no frame above it belongs to the model
    unrolled: dict[Hashable, str]  # by a loop's place in the code, why
    begun: list[Hashable] = field(default_factory=list)  # the loops that it has tried to roll
    running: list[Hashable] = field(default_factory=list)  # those of them that have not ended
    depth: int = 0  # of the loops that are running, in any step

    @contextmanager
    def rolling(self, site: Hashable) -> Iterator[None]:
        """Whatever goes wrong in the block is put down to this loop."""
        self.begun.append(site)
        self.running.append(site)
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
    is_long = count >= _FEWEST_FIXED_STEPS if isinstance(count, int) else not cx.depends_on_data(count)
    return is_long and current_attempt() is not None


@contextmanager
def one_call() -> Iterator[None]:
    """A call of the model's code. One that `branches` has broken off may have left a loop running."""
    running = attempt.running if (attempt := current_attempt()) else []
    running.clear()
    yield
    if running:
        raise Unroll("the code leaves it early")


def with_rolled_loops(read: Callable[[], T]) -> T:
    """`read` must start afresh each time that it is called."""
    unrolled: dict[Hashable, str] = {}
    while True:
        attempt = Attempt(sys._getframe(), unrolled)
        token = _CURRENT.set(attempt)
        try:
            return read()
        except (Unroll, Error) as problem:
            if not attempt.begun and isinstance(problem, Unroll):
                raise Unsupported(f"the model keeps a list of steps from one call to the next: {problem}") from None
            if not attempt.begun:
                raise
            why = " ".join(str(problem).split())
        finally:
            _CURRENT.reset(token)
        unrolled.update(dict.fromkeys(attempt.running[-1:] or attempt.begun, why))
