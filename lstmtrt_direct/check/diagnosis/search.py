"""Trying mistakes until one, or a pair, reproduces the expected outputs."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, product

import numpy as np

from ...schema.base import NDArray
from ..comparison.errors import TOLERANCES, error_scale, signed_errors
from ..comparison.layers import Site
from ..comparison.trial import Stacked, Trial
from . import equations, memory, rounding, sequences, weights
from .estimates import Unknown, least_squares, unknowns
from .mistake import Mistake
from .replay import replay

# Where two mistakes give the very same outputs, the earlier one is named.
_CATALOGUE = (
    equations.gate_activations,
    equations.doubled_forget_bias,
    weights.second_biases,
    equations.gru_variants,
    sequences.directions_swapped,
    sequences.reversals,
    sequences.paddings,
    sequences.states_swapped,
    weights.gate_orders,
    weights.kernel_layouts,
    memory.wide_inputs,
    memory.strided_inputs,
    memory.axes_swapped,
    memory.outputs_swapped,
    sequences.stale_states,
    equations.nonlinearities,
    equations.missing_clips,
)
SECONDS = 15.0  # of this thread's processor time, so that a busy machine finds the same cause
_LEAST_GAIN = 10  # a cause must shrink the error by this much
_LEAST_DIGITS = 6  # and account for this many digits of the outputs, which chance will not do in a few thousand tries
_LEADS = 3
_MOST_LOCAL_SITES = 16

Candidate = Sequence[Mistake | Unknown]


@dataclass(frozen=True, eq=False)
class Attempt:
    mistakes: tuple[Mistake, ...]
    residuals: NDArray

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.residuals))


class Search:
    def __init__(self, trial: Trial, expected: Stacked) -> None:
        self._trial, self._expected = trial, expected
        self._scales = [error_scale(y) for y in expected]
        self._deadline = time.thread_time() + SECONDS
        self._closest: list[Attempt] = []
        self._tried_with_rounding: list[Attempt] = []
        unchanged = self._residuals(())
        self._start = Attempt((), np.ones(sum(y.size for y in expected)) if unchanged is None else unchanged)
        self.tries, self.ran_out = 0, False

    def run(self) -> tuple[Mistake, ...]:
        everywhere = [mistake for find in _CATALOGUE for mistake in find(self._trial) if mistake.applies]
        estimated = list(unknowns(self._trial))
        singles: list[Mistake | Unknown] = [*estimated[:1], *everywhere, *estimated[1:]]
        common = [each for each in singles if isinstance(each, Unknown) or each.common]
        rounds: list[Callable[[], Iterable[Candidate]]] = [
            lambda: ([each] for each in sorted(singles, key=lambda each: each not in common)),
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

    def _following_leads(self, partners: Sequence[Mistake | Unknown]) -> Iterator[Candidate]:
        """A single mistake that came close is probably one of the two."""
        leads = [attempt.mistakes[0] for attempt in self._closest if len(attempt.mistakes) == 1][:_LEADS]
        return chain.from_iterable(_orders(lead, partner) for lead, partner in product(leads, partners))

    def _first_fit(self, candidates: Iterable[Candidate]) -> tuple[Mistake, ...]:
        for candidate in candidates:
            if time.thread_time() > self._deadline:
                self.ran_out = True
                break
            self.tries += 1
            attempt = self._attempt(candidate)
            if attempt is None or attempt.size >= self._start.size:
                continue
            if np.abs(attempt.residuals).max() <= TOLERANCES["fp32"] and self._is_convincing(attempt):
                return attempt.mistakes
            self._keep(attempt)
        return ()

    def _keep(self, attempt: Attempt) -> None:
        """Keep the closest few of each length. A second mistake must earn its place by halving the error."""
        ranked = sorted([*self._closest, attempt], key=lambda each: each.size * 2 ** len(each.mistakes))
        singles, pairs = ([each for each in ranked if len(each.mistakes) == n] for n in (1, 2))
        self._closest = [each for each in ranked if each in singles[:_LEADS] + pairs[:1]]

    def _attempt(self, candidate: Candidate) -> Attempt | None:
        def made(value: float) -> tuple[Mistake, ...]:
            return tuple(each.at(value) if isinstance(each, Unknown) else each for each in candidate)

        def at(value: float) -> Attempt | None:
            residuals = self._residuals(made(value))
            return None if residuals is None else Attempt(made(value), residuals)

        unknown = next((each for each in candidate if isinstance(each, Unknown)), None)
        if unknown is None:
            return at(0)
        guesses = unknown.guesses if len(candidate) == 1 else unknown.guesses[:3]
        value = least_squares(lambda value: self._residuals(made(value)), guesses)
        if value is None or (best := at(value)) is None:
            return None
        # People choose round numbers. Prefer one that does about as well.
        for digits in range(4) if best.size * _LEAST_GAIN < self._start.size else ():
            if (rounded := at(round(value, digits) + 0.0)) and rounded.size <= 1.5 * best.size + 1e-6:
                return rounded
        return best

    def _residuals(self, mistakes: Sequence[Mistake]) -> NDArray | None:
        """Scaled errors, with wild ones capped. None if the outputs have other shapes."""
        outputs = replay(self._trial, mistakes)
        if outputs is None:
            return None
        outputs = self._trial.unpadded(outputs, self._expected, only_padding=False)
        if [y.shape for y in outputs] != [y.shape for y in self._expected]:
            return None
        errors = [
            signed_errors(y, want) / (scale if y.dtype.kind == "f" else 1)
            for y, want, scale in zip(outputs, self._expected, self._scales)
        ]
        return np.concatenate([np.clip(each, -1, 1).ravel() for each in errors])

    def _is_convincing(self, attempt: Attempt) -> bool:
        """Few values, or values that are all alike, fit too many explanations."""
        gain = self._start.size / max(attempt.size, 1e-7 * self._start.size)
        differing = np.abs(self._start.residuals) > TOLERANCES["fp32"] / _LEAST_GAIN
        distinct = len(np.unique(np.concatenate([y.ravel() for y in self._expected])[differing]))
        if all(y.dtype.kind != "f" for y in self._trial.reference):  # an id that matches is worth about a digit
            return distinct > 2 and differing.sum() >= _LEAST_DIGITS
        values = distinct - sum(mistake.value is not None for mistake in attempt.mistakes)
        return bool(gain >= _LEAST_GAIN and values > 1 and values * np.log10(gain) >= _LEAST_DIGITS)

    def _with_rounding(self) -> tuple[Mistake, ...]:
        """The closest attempt, or no mistake at all, with a rounding that accounts for what is left."""
        in_fp16 = rounding.holds_fp16(self._expected)
        attempts = [*filter(self._is_convincing, self._closest[:1]), self._start]
        untried = [attempt for attempt in attempts if attempt not in self._tried_with_rounding]
        self._tried_with_rounding += untried
        for attempt, each in product(untried, rounding.roundings(self._trial, self._expected)):
            error, rounded = attempt.residuals, self._residuals([*attempt.mistakes, each])
            if rounded is not None and rounding.is_like(error, error - rounded, in_fp16=in_fp16):
                return (*attempt.mistakes, each)
        return ()


def _orders(a: Mistake | Unknown, b: Mistake | Unknown) -> Iterator[Candidate]:
    """The pair, and its reverse where the order can matter. Only one number is estimated at a time."""
    if isinstance(a, Unknown) and isinstance(b, Unknown):
        return
    first, second = (each.at(0) if isinstance(each, Unknown) else each for each in (a, b))
    if first.kind == second.kind and (first.paths & second.paths or not first.paths):
        return
    yield a, b
    if first.edits.keys() & second.edits.keys():
        yield b, a
