"""Branches inside a loop's step. The step is run once for each path through it, and the conditions choose."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import TypeAlias

from ....schema import Dim, Value
from ....schema.sizes import Relation
from ..context import Context, NeedsReplays
from ..sharing import Choice, SharingBuilder
from ..tensor import SPLICES, spliced
from .attempts import Attempt, Unroll

Results: TypeAlias = Mapping[Hashable, Value | None]
_MOST_PATHS = 16


class Paths:
    def __init__(self, cx: Context, attempt: Attempt, site: Hashable) -> None:
        self._cx, self._attempt, self._site = cx, attempt, site
        self._taken: dict[Value, bool] = {}
        self._answers: list[bool] = []
        self._ends: list[tuple[list[tuple[Value, bool]], Results]] = []

    @property
    def forked(self) -> bool:
        return len(self._ends) > 1

    def each(self) -> Iterator[None]:
        """Run the step once for each item, and then call `end`."""
        while len(self._ends) < _MOST_PATHS:
            self._taken = {}
            yield
            self._answers = list(self._taken.values())
            while self._answers and not self._answers[-1]:
                self._answers.pop()
            if not self._answers:
                return
            self._answers[-1] = False
        raise Unroll(f"there are more than {_MOST_PATHS} paths through a step")

    def end(self, results: Results) -> None:
        self._ends.append((list(self._taken.items()), results))

    def branch(self, condition: Value) -> bool:
        return self._taken.setdefault(condition, [*self._answers[len(self._taken) :], True][0])

    def branch_on_index(self, gap: Dim, relation: Relation) -> bool | None:
        """None at first, since most such tests have one answer for all the steps."""
        self._attempt.test_their_index.add(self._site)
        if self._site not in self._attempt.lessons.forking:
            return None
        if not isinstance(self._cx.builder, SharingBuilder):
            raise NeedsReplays
        value = self._cx.value(gap)
        return self.branch(value > -1) if relation == ">=" else self.branch(value.equal(0)) == (relation == "==")

    def results(self) -> Results:
        return _joined(self._ends, 0)


def _joined(ends: list[tuple[list[tuple[Value, bool]], Results]], depth: int) -> Results:
    """The paths agree on their first `depth` branches."""
    if len(ends) == 1:
        return ends[0][1]
    condition, *others = (taken[depth][0] for taken, _ in ends)
    if any(each is not condition for each in others):
        raise Unroll("a step tests other things when it is run again")
    if_true, if_false = (
        _joined([end for end in ends if end[0][depth][1] is side], depth + 1) for side in (True, False)
    )
    choice = Choice(lambda shape: condition.cast("bool").reshape())
    return {key: _chosen(choice, value, if_false.get(key)) for key, value in if_true.items()}


def _chosen(choice: Callable[[Value, Value], Value], a: Value | None, b: Value | None) -> Value | None:
    if a is None or b is None:
        return None
    if a.type != b.type:
        raise Unroll("the sides of a branch give different shapes")
    ours, theirs = SPLICES.get(a), SPLICES.get(b)
    if ours and theirs and ours.whole is theirs.whole and ours.cut == theirs.cut:  # it stays a write of one entry
        return spliced(ours.whole, ours.cut, choice(ours.part, theirs.part))
    return choice(a, b)
