"""`while t < time`, as the `for` statement that it stands for."""

import ast
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from ....schema import Dim, dims
from ..dispatch import Dispatcher
from ..source import is_arithmetic
from .attempts import ReadAgain, current_attempt, is_worth_rolling
from .rolling import loop_indices


def while_tests(function: ast.FunctionDef) -> Iterator[tuple[int, bool]]:
    """The lines that hold nothing but the one comparison by which a `while` statement ends."""
    for node in ast.walk(function):
        match node:
            case ast.While(test=ast.Compare(left=left, comparators=[right]) as test, body=[first, *_]):
                leaves = any(isinstance(each, ast.Break | ast.Return) for each in ast.walk(node))
                if is_arithmetic(left) and is_arithmetic(right) and not leaves and first.lineno > test.lineno:
                    yield test.lineno, True


class CountingLoop:
    """It goes on while a margin is positive. To be rolled, each step must take the same number off that."""

    def __init__(
        self, dispatch: Dispatcher, site: Hashable, margin: Dim, roots: Callable[[], list[Any]], outward: Any
    ) -> None:
        attempt = current_attempt()
        assert attempt
        self._dispatch, self._site, self._lessons = dispatch, site, attempt.lessons
        self._margin, self._stride = margin, self._lessons.strides.get(site, 1)
        count = dims.ceil_divide(margin, self._stride)
        is_long = is_worth_rolling(dispatch.cx, count) and (dispatch.cx.sizes.example(count) or 0) > 1
        self.can_be_rolled = is_long and site not in self._lessons.unrolled
        self._indices, self._index = loop_indices(dispatch, site, count, roots, outward), None

    def goes_on(self, margin: Dim) -> bool:
        """The answer to each test, the first included."""
        done, taken = self._index, self._dispatch.cx.sizes.resolve(self._margin - margin)
        if done is not None and self._dispatch.internal(done) == 0 and taken != self._stride:
            if isinstance(taken, int) and taken > 0 and self._site not in self._lessons.strides:
                self._lessons.strides[self._site] = taken
                raise ReadAgain
            self._give_up()
        self._index = next(self._indices, None)
        if self._index is None and taken != (self._dispatch.internal(done) + 1) * self._stride:
            self._give_up()
        return self._index is not None

    def close(self) -> None:
        self._indices.close()

    def _give_up(self) -> None:
        self._lessons.unrolled[self._site] = "its steps do not count evenly"
        raise ReadAgain
