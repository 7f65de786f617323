"""Ties the axes that a graph relates only through a flattened tensor, as a tagger does its words' characters."""

from collections.abc import Sequence
from itertools import combinations

from ...schema import Dim, Value, dims
from .reading import Reading

Tie = list[tuple[Dim, Dim]]


def tie_factors(reading: Reading, inputs: Sequence[Value]) -> None:
    """Where two products must be equal, makes their factors so. The model then refuses the other ways to factor."""
    sizes = reading.builder.sizes
    equations = [each for each in sizes.conditions.values() if each.relation == "=="]
    for equation in equations:
        gap = sizes.resolve(equation.left - equation.right)
        if gap != 0 and (tie := next((each for each in _ties(reading, inputs, gap) if _closes(gap, each)), None)):
            if all(sizes.example(a - b) in (0, None) for a, b in tie):
                for a, b in tie:
                    sizes.same(a, b, "two axes that are flattened alike")
            for other in equations:  # some have become simple
                sizes.same(other.left, other.right, other.reason.removesuffix(" must agree"))


def _ties(reading: Reading, inputs: Sequence[Value], gap: Dim) -> list[Tie]:
    """The two leading axes of one input with those of another, a batch's longest length with an axis, or both."""
    pairs = combinations((value for value in inputs if value.rank > 1), 2)
    leading = [list(zip(first.shape[:2], second.shape[:2])) for first, second in pairs]
    ragged = [name for name in map(reading.builder.sizes.resolve, reading.ragged_axes) if _is_forced(name, gap)]
    longest = [[(size, name)] for name in ragged for value in inputs for size in value.shape[1:]]
    return [*leading, *longest, *(one + other for one in leading for other in longest)]


def _is_forced(longest: Dim, gap: Dim) -> bool:
    """No runner can check a longest length, so the graph itself must fail where that is shorter than the axis."""
    sizes = dict.fromkeys(dims.names(gap), 7) | dict.fromkeys(dims.names(longest), 6)
    return dims.substitute(gap, sizes) != 0


def _closes(gap: Dim, tie: Tie) -> bool:
    names = {b.name: a for a, b in tie if isinstance(b, dims.Symbolic) and b.name and a != b}
    return dims.substitute(dims.substitute(gap, names), names) == 0
