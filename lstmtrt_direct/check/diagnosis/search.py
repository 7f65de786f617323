"""Trying mistakes until one, or a pair, reproduces the expected outputs."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, product

import numpy as np

from ...schema.base import NDArray
from ..comparison.errors import TOLERANCES
from ..comparison.layers import Site
from ..comparison.trial import Stacked, Trial
from ..report.findings import Cause
from . import rounding
from .catalogue import known_mistakes
from .estimates import Unknown, least_squares, unknowns
from .mistake import Mistake
from .target import Target, worst_rows

SECONDS = 15.0  # of this thread's processor time, so that a busy machine finds the same cause
_LEAST_GAIN = 10  # a cause must shrink the error by this much
_LEAST_DIGITS = 6  # and account for this many digits of the outputs, which chance will not do in a few thousand tries
_LEADS = 3
_PROMISING = 0.6
_MOST_LOCAL_SITES = 16

Candidate = Sequence[Mistake | Unknown]


@dataclass(frozen=True, eq=False)
class Attempt:
    mistakes: tuple[Mistake, ...]
    residuals: NDArray

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.residuals))


@dataclass
class Effort:
    deadline: float
    tries: int = 0
    ran_out: bool = False


def diagnose(trial: Trial, expected: Stacked) -> tuple[list[Cause], Effort]:
    """Search on a few rows where that is possible. What is found there must then hold for the whole batch."""
    effort = Effort(time.thread_time() + SECONDS)
    whole = Target(trial, expected)
    rows = worst_rows(whole)
    found = _Search(rows or whole, effort).run()
    if rows and found and not (search := _Search(whole, effort)).confirms(found):
        found = search.run()
    return [mistake.as_cause() for mistake in found], effort


class _Search:
    def __init__(self, target: Target, effort: Effort) -> None:
        self._target, self._effort = target, effort
        self._trial, self._expected = target.trial, target.expected
        self._closest: list[Attempt] = []
        self._tried_with_rounding: list[Attempt] = []
        unchanged = target.residuals(())
        self._start = Attempt((), np.ones(sum(y.size for y in self._expected)) if unchanged is None else unchanged)

    def confirms(self, found: Sequence[Mistake]) -> bool:
        rounds = found[-1].kind in rounding.KINDS
        attempt = self._attempt(found[:-1] if rounds else found)
        return attempt is not None and bool(self._rounding_of(attempt) if rounds else self._fits(attempt))

    def run(self) -> tuple[Mistake, ...]:
        everywhere = known_mistakes(self._trial)
        estimated = list(unknowns(self._trial))
        singles: list[Mistake | Unknown] = [*estimated[:1], *everywhere, *estimated[1:]]
        common = [each for each in singles if each.common]
        slow = [each for each in everywhere if each.needs_whole_batch]
        # Cheap and likely candidates come first, since a large model gets only a hundred tries or so.
        rounds: list[Callable[[], Iterable[Candidate]]] = [
            lambda: ([each] for each in common if each not in slow),
            lambda: ([each] for each in common if each in slow),
            lambda: self._following_leads([each for each in common if each not in slow], within=_PROMISING),
            lambda: ([each] for each in singles if each not in common),
            lambda: (facts for count in (2, 3) for facts in combinations(estimated, count)),
            lambda: ([each] for each in self._localised(singles)),
            lambda: self._following_leads(singles),
            lambda: (pair for a, b in combinations(common, 2) for pair in _orders(a, b)),
            lambda: self._following_leads(list(self._localised(common))),
        ]
        for candidates in rounds:
            if found := self._first_fit(candidates()) or self._with_rounding():
                return found
        return ()

    def _localised(self, singles: Sequence[Mistake | Unknown]) -> Iterator[Mistake | Unknown]:
        """The same mistakes, made in one layer or one direction alone."""
        trial = self._trial
        backward = [site for site in trial.sites if site.direction == "backward"]
        scopes: list[Sequence[Site]] = [*([site] for site in trial.sites[:_MOST_LOCAL_SITES]), *trial.layers, backward]
        for each in singles:
            paths = {site.path for site in each.sites} if isinstance(each, Unknown) else each.paths
            seen = {frozenset(paths), frozenset()}
            for scope in scopes:
                if (part := frozenset(paths & {site.path for site in scope})) not in seen:
                    seen.add(part)
                    yield each.only_in(scope)

    def _following_leads(self, partners: Sequence[Mistake | Unknown], within: float = 1) -> Iterator[Candidate]:
        """A single mistake that came close, leaving this share of the error at most, is probably one of the two."""
        close = [attempt for attempt in self._closest if attempt.size <= within * self._start.size]
        leads = [attempt.mistakes[0] for attempt in close if len(attempt.mistakes) == 1]
        return chain.from_iterable(_orders(lead, partner) for lead, partner in product(leads, partners))

    def _first_fit(self, candidates: Iterable[Candidate]) -> tuple[Mistake, ...]:
        for candidate in candidates:
            if time.thread_time() > self._effort.deadline:
                self._effort.ran_out = True
                break
            self._effort.tries += 1
            attempt = self._attempt(candidate)
            if attempt is None or attempt.size >= self._start.size:
                continue
            if self._fits(attempt):
                return attempt.mistakes
            self._keep(attempt)
        return ()

    def _keep(self, attempt: Attempt) -> None:
        """Keep the closest of all, and the closest singles. Each further mistake must halve the error to rank."""
        ranked = sorted([*self._closest, attempt], key=lambda each: each.size * 2 ** len(each.mistakes))
        singles = [each for each in ranked if len(each.mistakes) == 1][:_LEADS]
        self._closest = [each for each in ranked if each is ranked[0] or each in singles]

    def _attempt(self, candidate: Candidate) -> Attempt | None:
        def made(values: Sequence[float]) -> tuple[Mistake, ...]:
            remaining = iter(values)
            return tuple(each.at(next(remaining)) if isinstance(each, Unknown) else each for each in candidate)

        def at(values: Sequence[float]) -> Attempt | None:
            residuals = self._target.residuals(made(values))
            return None if residuals is None else Attempt(made(values), residuals)

        guesses = [each.guesses for each in candidate if isinstance(each, Unknown)]
        if not guesses:
            return at([])
        if len(guesses) < len(candidate):  # there are hundreds of such pairs
            guesses = [choices[:2] for choices in guesses]
        values = least_squares(lambda values: self._target.residuals(made(values)), guesses)
        best = at(values)
        # People choose round numbers. Prefer ones that do about as well.
        for digits in range(4) if best and best.size * _LEAST_GAIN < self._start.size else ():
            rounded = at([round(value, digits) + 0.0 for value in values])  # adding zero turns -0.0 into 0.0
            if best and rounded and rounded.size <= 1.5 * best.size + 1e-6:
                return rounded
        return best

    def _fits(self, attempt: Attempt) -> bool:
        return np.abs(attempt.residuals).max() <= TOLERANCES["fp32"] and self._is_convincing(attempt)

    def _is_convincing(self, attempt: Attempt) -> bool:
        """Few values, or values that are all alike, fit too many explanations."""
        gain = self._start.size / max(attempt.size, 1e-7 * self._start.size)
        differing = np.abs(self._start.residuals) > TOLERANCES["fp32"] / _LEAST_GAIN
        distinct = len(np.unique(np.concatenate([y.ravel() for y in self._expected])[differing]))
        if all(y.dtype.kind != "f" for y in self._trial.reference):  # an id that matches is worth about a digit
            return distinct > 2 and differing.sum() >= _LEAST_DIGITS
        values = distinct - sum(mistake.value is not None for mistake in attempt.mistakes)
        return bool(
            gain >= _LEAST_GAIN
            and values > 1
            and not _are_labels(self._expected)
            and values * np.log10(gain) >= _LEAST_DIGITS
        )

    def _with_rounding(self) -> tuple[Mistake, ...]:
        """The closest attempt, or no mistake at all, with a rounding that accounts for what is left."""
        for attempt in (*filter(self._is_convincing, self._closest[:1]), self._start):
            if attempt not in self._tried_with_rounding:
                self._tried_with_rounding.append(attempt)
                if found := self._rounding_of(attempt):
                    return *attempt.mistakes, found
        return ()

    def _rounding_of(self, attempt: Attempt) -> Mistake | None:
        in_fp16 = rounding.holds_fp16(self._expected)
        for each in rounding.roundings(self._trial, self._expected):
            error, rounded = attempt.residuals, self._target.residuals([*attempt.mistakes, each])
            if rounded is not None and rounding.is_like(error, error - rounded, in_fp16=in_fp16):
                return each
        return None


def _are_labels(expected: Stacked) -> bool:
    """Whole numbers, or two values again and again. Any mistake that saturates the outputs would reproduce those."""
    floats = [y for y in expected if y.dtype.kind == "f"]
    return all((y == np.round(y)).all() or (y.size > 2 and len(np.unique(y)) <= 2) for y in floats)


def _orders(a: Mistake | Unknown, b: Mistake | Unknown) -> Iterator[Candidate]:
    """The pair, and its reverse where the order can matter."""
    if isinstance(a, Unknown) and isinstance(b, Unknown):
        return
    first, second = (each.at(0) if isinstance(each, Unknown) else each for each in (a, b))
    if first.kind == second.kind and (first.paths & second.paths or not first.paths):
        return
    yield a, b
    if first.edits.keys() & second.edits.keys():
        yield b, a
