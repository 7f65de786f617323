"""Axis sizes: integers, or expressions in the named sizes of a model's inputs.

An expression is a polynomial over atoms, kept in one normal form so that equal sizes compare equal.
Arithmetic returns a plain int as soon as no name is left. Every name stands for a size of at least 1.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, TypeAlias, TypeVar

from pydantic_core import core_schema

from .._errors import Error
from .._limits import MAX_NESTING, MAX_SHAPE_CHARACTERS, MAX_SIZE_TERMS, check_limit


@dataclass(frozen=True)
class Quotient:
    """numerator // denominator"""

    numerator: Dim
    denominator: Dim

    def __str__(self) -> str:
        return f"({_bracketed(self.numerator)} // {_bracketed(self.denominator)})"


@dataclass(frozen=True)
class Shortfall:
    """min(value, 0), in terms of which both min and max are written."""

    value: Dim

    def __str__(self) -> str:
        return f"min({self.value}, 0)"


Atom: TypeAlias = str | Quotient | Shortfall
Monomial: TypeAlias = tuple[Atom, ...]
Term: TypeAlias = tuple[Monomial, int]


@dataclass(frozen=True, repr=False)
class Symbolic:
    """A size that depends on the inputs. `==` compares expressions; ask `Sizes` about values."""

    terms: tuple[Term, ...]

    def __add__(self, other: Dim) -> Dim:
        return _sum([*self.terms, *_terms(other)]) if _is_dim(other) else NotImplemented

    def __mul__(self, other: Dim) -> Dim:
        if not _is_dim(other):
            return NotImplemented
        return _sum((left + right, a * b) for left, a in self.terms for right, b in _terms(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - (self // other) * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - (other // self) * self

    def __repr__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        parts = []
        for atoms, factor in self.terms:
            factors = [str(abs(factor))] if abs(factor) != 1 or not atoms else []
            parts.append(("- " if factor < 0 else "+ ") + " * ".join([*factors, *map(str, atoms)]))
        return " ".join(parts).removeprefix("+ ")

    @cached_property
    def _names(self) -> frozenset[str]:
        atoms = [atom for monomial, _ in self.terms for atom in monomial]
        return frozenset().union(*({atom} if isinstance(atom, str) else names(*vars(atom).values()) for atom in atoms))

    @property
    def name(self) -> str | None:
        """The name, if the expression is nothing more than one."""
        match self.terms:
            case (((str() as name,), 1),):
                return name
        return None

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        text = core_schema.str_schema(max_length=MAX_SHAPE_CHARACTERS)
        from_text = core_schema.no_info_after_validator_function(parse, text)
        return core_schema.union_schema(
            [core_schema.is_instance_schema(cls), from_text],
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda dim: str(dim) if isinstance(dim, cls) else dim
            ),
        )


Dim: TypeAlias = int | Symbolic
Shape: TypeAlias = tuple[Dim, ...]


def symbol(name: str) -> Symbolic:
    if not name.isidentifier():
        raise Error(f"{name!r} cannot name an axis; use letters, digits and underscores")
    return _atom(name)


def fixed(dim: Dim) -> int:
    if isinstance(dim, Symbolic):
        raise Error(f"the size {dim} is dynamic, but a number is needed here")
    return dim


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def ceil_divide(a: Dim, b: int) -> Dim:
    return (a + b - 1) // b


def minimum(a: Dim, b: Dim) -> Dim:
    gap = a - b
    low, high = bounds(gap)
    if low >= 0:
        return b
    if high <= 0:
        return a
    leading_factor = _terms(gap)[0][1]
    return b + _atom(Shortfall(gap)) if leading_factor > 0 else a + _atom(Shortfall(-gap))


def maximum(a: Dim, b: Dim) -> Dim:
    return a + b - minimum(a, b)


def names(*dims: Dim) -> set[str]:
    return {name for dim in dims if isinstance(dim, Symbolic) for name in dim._names}


def substitute(dim: Dim, sizes: Mapping[str, Dim]) -> Dim:
    if not isinstance(dim, Symbolic) or not any(name in sizes for name in dim._names):
        return dim
    return _substituted(dim, tuple((name, sizes[name]) for name in dim._names if name in sizes))


@lru_cache(16384)  # a reader asks for the same sizes at every op
def _substituted(dim: Symbolic, used: tuple[tuple[str, Dim], ...]) -> Dim:
    sizes = dict(used)
    return fold(dim, lambda name: sizes[name] if name in sizes else _atom(name), int, _floor_divide, minimum)


T = TypeVar("T")


def fold(
    dim: Dim,
    name: Callable[[str], T],
    number: Callable[[int], T],
    floor_divide: Callable[[T, T], T],
    smaller: Callable[[T, T], T],
) -> T:
    """Evaluate an expression over any type that has + and *."""

    def of_atom(atom: Atom) -> Any:
        if isinstance(atom, str):
            return name(atom)
        if isinstance(atom, Quotient):
            return floor_divide(of_dim(atom.numerator), of_dim(atom.denominator))
        return smaller(of_dim(atom.value), number(0))

    def of_term(atoms: Monomial, factor: int) -> Any:
        first, *rest = [of_atom(atom) for atom in atoms] + ([number(factor)] if factor != 1 or not atoms else [])
        return math.prod(rest, start=first)

    def of_dim(part: Dim) -> Any:
        first, *rest = [of_term(*term) for term in _terms(part)] or [number(0)]
        return sum(rest, start=first)

    result: T = of_dim(dim)
    return result


def bounds(dim: Dim, largest: Mapping[str, int] | None = None) -> tuple[float, float]:
    """An interval that holds the value, not always the tightest. `largest` may bound the named sizes."""
    low, high = _bounds_of_terms(_terms(dim), largest or {})
    if len(_terms(dim)) > 1 and (relaxed := _without_rounding(dim)):
        terms, least_loss, most_loss, scale = relaxed
        least, most = _bounds_of_terms(terms, largest or {})
        low = max(low, -((most_loss - least) // scale)) if math.isfinite(least) else low
        high = min(high, (most - least_loss) // scale) if math.isfinite(most) else high
    return low, high


def _bounds_of_terms(terms: Iterable[Term], largest: Mapping[str, int]) -> tuple[float, float]:
    low = high = 0.0
    for atoms, factor in terms:
        term = (float(factor), float(factor))
        for atom in atoms:
            corners = [a * b if a and b else 0.0 for b in _atom_bounds(atom, largest) for a in term]
            term = (min(corners), max(corners))
        low, high = low + term[0], high + term[1]
    return low, high


@lru_cache(4096)
def _without_rounding(dim: Dim) -> tuple[list[Term], int, int, int] | None:
    """The size as (terms - loss) / scale, with the least and the most that rounding its quotients down can lose.

    The terms of `4 * ((time + 3) // 4) - time` then cancel, which shows that it lies between 0 and 3.
    """
    factors = {atoms: Fraction(factor) for atoms, factor in _terms(dim)}
    losses = []
    while quotients := [atoms for atoms in factors if len(atoms) == 1 and _divisor(atoms[0])]:
        (outermost,) = max(quotients, key=lambda atoms: len(str(atoms[0])))
        assert isinstance(outermost, Quotient)
        share = factors.pop((outermost,)) / _divisor(outermost)
        losses.append(share * (_divisor(outermost) - 1))
        for atoms, factor in _terms(outermost.numerator):
            factors[atoms] = factors.get(atoms, 0) + share * factor
    scale = math.lcm(*(each.denominator for each in (*factors.values(), *losses)))
    if not losses or max(map(abs, (*factors.values(), *losses))) * scale >= 2**40:  # floats must hold them exactly
        return None
    least = int(sum(loss for loss in losses if loss < 0) * scale)
    most = int(sum(loss for loss in losses if loss > 0) * scale)
    return [(atoms, int(factor * scale)) for atoms, factor in factors.items()], least, most, scale


def _divisor(atom: Atom) -> int:
    """That of a quotient by a number, and otherwise 0."""
    return atom.denominator if isinstance(atom, Quotient) and isinstance(atom.denominator, int) else 0


def parse(text: str) -> Dim:
    """The inverse of `str`."""

    def build(node: ast.expr) -> Dim:
        match node:
            case ast.Constant(value=int() as number):
                return number
            case ast.Name(id=name):
                return symbol(name)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -build(operand)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return build(left) + build(right)
            case ast.BinOp(left=left, op=ast.Sub(), right=right):
                return build(left) - build(right)
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                return build(left) * build(right)
            case ast.BinOp(left=left, op=ast.FloorDiv(), right=right):
                return _floor_divide(build(left), build(right))
            case ast.Call(func=ast.Name(id="min"), args=[left, right]):
                return minimum(build(left), build(right))
        raise ValueError(f"{text!r} is not a size expression")

    try:
        # The leading minus is written as a subtraction, since unary minus binds tighter than //.
        return build(ast.parse(f"0 {text}" if text.startswith("-") else text, mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"{text[:80]!r} is not a size expression") from error


def _is_dim(value: object) -> bool:
    return isinstance(value, int | Symbolic)


def _atom(atom: Atom) -> Symbolic:
    if not isinstance(atom, str):
        depth = max(accumulate((char == "(") - (char == ")") for char in str(atom)))
        check_limit("the nesting of a size expression", depth, 2 * MAX_NESTING)
    return Symbolic((((atom,), 1),))


def _terms(dim: Dim) -> tuple[Term, ...]:
    if isinstance(dim, Symbolic):
        return dim.terms
    return (((), int(dim)),) if dim else ()


def _sum(terms: Iterable[Term]) -> Dim:
    factors: dict[Monomial, int] = {}
    for atoms, factor in terms:
        key = tuple(sorted(atoms, key=str))
        factors[key] = factors.get(key, 0) + factor
    kept = [term for term in factors.items() if term[1]]
    if not any(atoms for atoms, _ in kept):
        return factors.get((), 0)
    # Products multiply the number of terms, so a short expression could otherwise fill any memory.
    check_limit("the number of terms in a size expression", len(kept), MAX_SIZE_TERMS)
    result = Symbolic(tuple(sorted(kept, key=lambda term: (-len(term[0]), [str(atom) for atom in term[0]]))))
    check_limit("the length of a size expression", len(str(result)), MAX_SHAPE_CHARACTERS)
    return result


def _floor_divide(a: Dim, b: Dim) -> Dim:
    if b == 0:
        raise Error(f"a size, {a}, is divided by zero")
    if isinstance(b, Symbolic):
        exact = _exact_quotient(a, b)
        return _atom(Quotient(a, b)) if exact is None else exact
    if isinstance(a, int):
        return a // b
    if b < 0:
        return _floor_divide(-a, -b)
    whole = _sum((atoms, factor // b) for atoms, factor in a.terms if factor % b == 0 or not atoms)
    rest = a - whole * b
    if isinstance(rest, int):
        return whole
    common = math.gcd(b, *(factor for atoms, factor in rest.terms if atoms))
    rest, b = _sum((atoms, factor // common) for atoms, factor in rest.terms), b // common
    match _terms(rest):
        case (((Quotient(numerator, int() as inner),), 1), *offset) if not any(atoms for atoms, _ in offset):
            return whole + _floor_divide(numerator + _sum(offset) * inner, inner * b)
    return whole + _atom(Quotient(rest, b))


def _exact_quotient(a: Dim, b: Symbolic) -> Dim | None:
    """Polynomial long division, or None if it leaves a remainder."""
    divisor_atoms, divisor_factor = b.terms[0]
    quotient: Dim = 0
    while a != 0:
        atoms, factor = _terms(a)[0]
        left = list(atoms)
        for atom in divisor_atoms:
            if atom not in left:
                return None
            left.remove(atom)
        if factor % divisor_factor:
            return None
        step = _sum([(tuple(left), factor // divisor_factor)])
        quotient, a = quotient + step, a - step * b
    return quotient


def _atom_bounds(atom: Atom, largest: Mapping[str, int]) -> tuple[float, float]:
    if isinstance(atom, str):
        return 1, largest.get(atom, math.inf)
    if isinstance(atom, Shortfall):
        low, high = bounds(atom.value, largest)
        return min(low, 0), min(high, 0)
    low, high = bounds(atom.numerator, largest)
    if isinstance(atom.denominator, int):
        divisor = atom.denominator
        return (low if math.isinf(low) else low // divisor), (high if math.isinf(high) else high // divisor)
    return (0, high) if low >= 0 and bounds(atom.denominator)[0] >= 0 else (-math.inf, math.inf)


def _bracketed(dim: Dim) -> str:
    return str(dim) if isinstance(dim, int) or dim.name else f"({dim})"
