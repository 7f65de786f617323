"""What is known and required of a model's symbolic sizes."""

import operator
from collections.abc import Mapping
from typing import Literal, TypeAlias

from .._errors import Error
from . import dims
from .base import Frozen
from .dims import Dim, Shape, Symbolic

Relation: TypeAlias = Literal["==", "!=", ">="]
_TESTS = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge}


class Condition(Frozen):
    """A relation between sizes outside which the model is not the source's model."""

    left: Dim
    relation: Relation
    right: Dim
    reason: str

    @property
    def key(self) -> tuple[Dim, Relation]:
        """The same for conditions that require the same, whatever their reasons."""
        return self.left - self.right, self.relation

    def holds(self, sizes: Mapping[str, int]) -> bool | None:
        """None if `sizes` does not settle it."""
        low, high = dims.bounds(dims.substitute(self.left - self.right, sizes))
        if low == high or low > 0 or high < 0 or (low == 0 and self.relation == ">="):
            return bool(_TESTS[self.relation](low, 0))
        return None

    def __str__(self) -> str:
        return f"{self.left} {self.relation} {self.right} ({self.reason})"


class Sizes:
    """Collects what ops require of sizes.

    While a source is being read (`solving`), a requirement may merge two names or fix one. Otherwise,
    and where it cannot be solved, it becomes a Condition that every runner checks on its inputs.
    """

    def __init__(self, *, solving: bool = False) -> None:
        self.solving = solving
        self.place = ""
        self.examples: dict[str, int] = {}
        self.solved: dict[str, Dim] = {}
        self.fixed_because: dict[str, str] = {}
        self.conditions: dict[tuple[Dim, Relation], Condition] = {}

    def resolve(self, dim: Dim) -> Dim:
        return dims.substitute(dim, self.solved) if self.solved else dim

    def example(self, dim: Dim) -> int | None:
        """The size's value for the example inputs, if that is known."""
        value = dims.substitute(self.resolve(dim), self.examples)
        return value if isinstance(value, int) else None

    def same(self, a: Dim, b: Dim, what: str) -> Dim:
        """Require a == b, and return that size."""
        a, b = self.resolve(a), self.resolve(b)
        if a == b:
            return a
        if isinstance(a - b, int) or self.example(a - b) not in (0, None):
            raise Error(f"{what} differ: {self._show(a)} and {self._show(b)}")
        if not (self.solving and self._solve(a, b, what)):
            self.require(a, "==", b, f"{what} must agree")
        return b if isinstance(b, int) else self.resolve(a)

    def broadcast(self, *shapes: Shape) -> Shape:
        """NumPy's rule. A dynamic axis stretches only if the example shows it as 1, which then fixes it."""
        rank = max(map(len, shapes))
        result: list[Dim] = [1] * rank
        for shape in shapes:
            for axis, size in enumerate(shape, rank - len(shape)):
                known = result[axis]
                if self.example(known) not in (1, None) and self.example(size) == 1:
                    self.fix(size, "it is broadcast")
                elif self.example(size) not in (1, None) and self.example(known) == 1:
                    self.fix(known, "it is broadcast")
                known, size = self.resolve(known), self.resolve(size)
                if known == 1 or size == 1:
                    result[axis] = known * size
                else:
                    result[axis] = self.same(known, size, f"sizes of axis {axis} in {' and '.join(map(str, shapes))}")
        return tuple(map(self.resolve, result))

    def require(self, left: Dim, relation: Relation, right: Dim, reason: str) -> None:
        left, right = self.resolve(left), self.resolve(right)
        condition = Condition(left=left, relation=relation, right=right, reason=self._placed(reason))
        if condition.holds(self.examples) is False:
            raise Error(f"{reason}, which needs {self._show(left)} {relation} {self._show(right)}")
        if condition.holds({}) is None:
            self.conditions.setdefault(condition.key, condition)

    def decide(self, left: Dim, relation: Relation, right: Dim, reason: str) -> bool:
        """Take a branch on sizes as the example does, and require that later inputs would take it too."""
        left, right = self.resolve(left), self.resolve(right)
        answer = Condition(left=left, relation=relation, right=right, reason=reason).holds(self.examples)
        if answer is None:
            raise Error(f"{reason}, and {left} {relation} {right} is not known; give example_inputs")
        if relation == ">=":
            self.require(*((left, ">=", right) if answer else (right, ">=", left + 1)), reason)
        elif answer != (relation == "=="):
            self.require(left, "!=", right, reason)
        elif not self._solve(left, right, reason):
            self.require(left, "==", right, reason)
        return answer

    def fix(self, dim: Dim, reason: str) -> int:
        """The example's value of a size that has to be a plain number. Its axes are no longer dynamic."""
        dim = self.resolve(dim)
        value = self.example(dim)
        if value is None:
            raise Error(f"the size {dim} must be known because {reason}; give example_inputs")
        for name in dims.names(dim):
            self._assign(name, self.examples[name], reason)
        return value

    def define(self, name: str, value: Dim, reason: str) -> None:
        """Give a made-up name, which is the axis of no input, any size as its value."""
        self._assign(name, self.resolve(value), reason)

    def _solve(self, a: Dim, b: Dim, reason: str) -> bool:
        if a == b:  # a size that is compared with itself is no better known than before
            return True
        for unknown, value in ((b, a), (a, b)):
            # An input's axis must stay a bare name or a number, so that it can be read off the input.
            if isinstance(unknown, Symbolic) and unknown.name and (isinstance(value, int) or value.name):
                self._assign(unknown.name, value, reason)
                return True
        if isinstance(gap := a - b, Symbolic) and len(names := sorted(dims.names(gap))) == 2:
            first, second = map(dims.symbol, names)
            factor = dims.substitute(gap, {names[0]: 1, names[1]: 0})
            if gap == factor * (first - second):  # as in 3 * rows == 3 * batch
                return self._solve(*((first, second) if names[0] in dims.names(a) else (second, first)), reason)
        if (isinstance(a, int) or isinstance(b, int)) and len(dims.names(a, b)) == 1 and self.example(a - b) == 0:
            # min(time, 2) == 2 holds for every later size too, so it is a condition rather than a solution.
            (name,) = dims.names(a, b)
            if dims.substitute(a - b, {name: self.examples[name] + 2**20}) != 0:
                self.fix(a - b, reason)
                return True
        return False

    def _assign(self, name: str, value: Dim, reason: str) -> None:
        self.solved = {other: dims.substitute(size, {name: value}) for other, size in self.solved.items()}
        self.solved[name] = value
        if isinstance(value, int):
            for other, size in self.solved.items():
                if isinstance(size, int):
                    self.fixed_because.setdefault(other, self._placed(reason))
        elif value.name and name in self.examples:
            self.examples.setdefault(value.name, self.examples[name])

    def _placed(self, reason: str) -> str:
        return f"{self.place}: {reason}" if self.place else reason

    def _show(self, dim: Dim) -> str:
        example = self.example(dim)
        return str(dim) if isinstance(dim, int) or example is None else f"{dim} = {example}"
