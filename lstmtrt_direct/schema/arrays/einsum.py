"""Einstein sums, as a chain of GEMMs from left to right."""

from collections.abc import Sequence
from string import ascii_lowercase, ascii_uppercase

from ..._errors import Error, Unsupported
from .. import dims
from ..value import Value


def einsum(equation: str, *tensors: Value) -> Value:
    left, arrow, right = equation.replace(" ", "").partition("->")
    if len(left.split(",")) != len(tensors):
        raise Error(f"{equation!r} does not have a term for each of {len(tensors)} tensors")
    terms = [_labels(term, x.rank) for term, x in zip(left.split(","), tensors)]
    if any(len(term) != x.rank for term, x in zip(terms, tensors)):
        raise Error(f"{equation!r} does not fit tensors of shapes {[x.shape for x in tensors]}")
    if any(len(set(term)) != len(term) for term in terms):
        raise Unsupported(f"{equation!r} takes a diagonal, which has no translation")
    every = [label for term in terms for label in term]
    unnamed = len({label for label in every if not label.isalpha()})
    if not arrow:
        right = "..." + "".join(sorted(label for label in every if label.isalpha() and every.count(label) == 1))
    wanted = _labels(right, len(right.replace("...", "")) + unnamed)
    result, labels = tensors[0], terms[0]
    for position in range(1, len(terms)):
        needed = {*wanted, *(label for term in terms[position + 1 :] for label in term)}
        result, labels = _contracted(result, labels, tensors[position], terms[position], needed)
    result, labels = _summed(result, labels, set(wanted))
    return result.transpose(*map(labels.index, wanted))


def _labels(term: str, rank: int) -> list[str]:
    """One label to an axis. Those of an ellipsis are numbered from its end, as they broadcast."""
    front, ellipsis, back = term.partition("...")
    return [*front, *map(str, range(len(front + back) - rank, 0) if ellipsis else ()), *back]


def _summed(x: Value, labels: Sequence[str], needed: set[str]) -> tuple[Value, list[str]]:
    dropped = [axis for axis, label in enumerate(labels) if label not in needed]
    return x.reduce("sum", dropped), [label for label in labels if label in needed]


def _contracted(
    a: Value, of_a: Sequence[str], b: Value, of_b: Sequence[str], needed: set[str]
) -> tuple[Value, list[str]]:
    a, of_a = _summed(a, of_a, needed | set(of_b))
    b, of_b = _summed(b, of_b, needed | set(of_a))
    batch = [label for label in of_a if label in of_b and label in needed]
    inner = [label for label in of_a if label in of_b and label not in needed]
    rows, columns = ([label for label in own if label not in batch + inner] for own in (of_a, of_b))

    def matrices(x: Value, labels: Sequence[str], first: list[str], second: list[str]) -> Value:
        x = x.transpose(*map(labels.index, batch + first + second))
        start, middle = len(batch), len(batch + first)
        return x.reshape(*x.shape[:start], dims.product(x.shape[start:middle]), dims.product(x.shape[middle:]))

    left, right = matrices(a, of_a, rows, inner), matrices(b, of_b, inner, columns)
    if "float" in (a.kind, b.kind):
        product = left @ right
    else:  # a GEMM would round integers
        product = (left.unsqueeze(-1) * right.unsqueeze(-3)).reduce("sum", [-2])
    sizes = [a.shape[of_a.index(label)] for label in rows] + [b.shape[of_b.index(label)] for label in columns]
    return product.reshape(*product.shape[:-2], *sizes), batch + rows + columns


def tensordot(a: Value, b: Value, axes_of_a: Sequence[int], axes_of_b: Sequence[int]) -> Value:
    summed = dict(zip(map(b.axis, axes_of_b), map(a.axis, axes_of_a), strict=True))
    left = ascii_lowercase[: a.rank]
    right = "".join(left[summed[axis]] if axis in summed else ascii_uppercase[axis] for axis in range(b.rank))
    kept = "".join(label for label in left + right if (label in left) != (label in right))
    return einsum(f"{left},{right}->{kept}", a, b)
