"""Symbolic sizes against Python's own integers."""

import operator

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import Builder, dims

A, B = dims.symbol("a"), dims.symbol("b")
OPERATIONS = [(operator.add,) * 2, (operator.sub,) * 2, (operator.mul,) * 2, (dims.minimum, min), (dims.maximum, max)]


def random_expression(rng, depth):
    """An expression, and a function that computes the same on numbers."""
    if depth == 0:
        n = int(rng.integers(-4, 9))
        return [(A, lambda a, b: a), (B, lambda a, b: b), (n, lambda a, b: n)][rng.integers(3)]
    left, left_of = random_expression(rng, depth - 1)
    if rng.random() < 0.35:
        n = int(rng.choice([-3, 2, 3, 4, 6]))
        return (left // n, lambda a, b: left_of(a, b) // n) if n != 4 else (left // B, lambda a, b: left_of(a, b) // b)
    right, right_of = random_expression(rng, depth - 1)
    ours, theirs = OPERATIONS[rng.integers(len(OPERATIONS))]
    return ours(left, right), lambda a, b: theirs(left_of(a, b), right_of(a, b))


def test_expressions_keep_their_value_through_normalising_and_text():
    rng = np.random.default_rng(0)
    for _ in range(500):
        expression, value_of = random_expression(rng, 3)
        assert dims.parse(str(expression)) == expression
        low, high = dims.bounds(expression)
        for a, b in [(1, 1), *rng.integers(1, 30, (4, 2)).tolist()]:
            assert low <= dims.substitute(expression, {"a": a, "b": b}) == value_of(a, b) <= high


def test_equal_sizes_compare_equal():
    assert (A * (B // 2 - 1) * 6) // (A * (B // 2 - 1)) == 6
    assert (A // 2 + 1) // 3 == (A + 2) // 6
    assert A - dims.minimum(2, A) == dims.maximum(A - 2, 0)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slices_of_an_open_axis_are_pythons(step):
    for start, stop in [(a, b) for a in (None, -9, -2, 0, 3) for b in (None, -9, -1, 2, 9)]:
        cases = [x for x in (np.arange(n, dtype="float32") for n in range(1, 12)) if x[start:stop:step].size]
        if cases:
            builder = Builder()
            y = builder.input("x", "float32", ["time"]).slice(0, start, stop, step)
            runner = lt.reference(builder.finish([("y", y)], source="test"))
            for x in cases:
                np.testing.assert_array_equal(runner(x), x[start:stop:step])
