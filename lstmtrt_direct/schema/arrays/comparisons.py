"""Comparisons and logic. Of all comparisons with NaN, only not_equal is true."""

import math
import operator
from collections.abc import Callable

from ..value import Value

COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "equal": Value.equal,
    "not_equal": lambda a, b: ~a.equal(b),
    "less": operator.lt,
    "greater": operator.gt,
    "less_equal": operator.le,
    "greater_equal": operator.ge,
    "logical_and": lambda a, b: a.cast("bool") & b.cast("bool"),
    "logical_or": lambda a, b: a.cast("bool") | b.cast("bool"),
    "logical_xor": lambda a, b: a.cast("bool").binary("xor", b.cast("bool")),
}
TESTS: dict[str, Callable[[Value], Value]] = {
    "logical_not": lambda x: ~x.cast("bool"),
    "isnan": lambda x: ~x.equal(x),
    "isinf": lambda x: x.cast("float").unary("abs").equal(math.inf),
    "isfinite": lambda x: x.cast("float").unary("abs") < math.inf,
}
