"""Mistakes that have a number to estimate: the facts that a checkpoint does not record."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from ...schema import Cell
from ...schema.base import NDArray
from ..comparison.layers import Site
from ..comparison.trial import Trial
from .mistake import Mistake, cell_edits, changed
from .weights import with_forget_bias

_MOST_STEPS = 12
_NUDGE = 1e-4
_LEAST_PROGRESS = 0.9


@dataclass(frozen=True, eq=False)
class Unknown:
    """A family of mistakes, one for each value."""

    sites: Sequence[Site]
    make: Callable[[Sequence[Site], float], Mistake]
    guesses: Sequence[float]
    common: bool = True  # worth trying in every pair
    is_local: bool = False

    def at(self, value: float) -> Mistake:
        mistake = replace(self.make(self.sites, value), value=value)
        return mistake.only_in(self.sites) if self.is_local else mistake

    def only_in(self, sites: Sequence[Site]) -> "Unknown":
        return replace(self, sites=[site for site in self.sites if site in sites], is_local=True)


def unknowns(trial: Trial) -> Iterator[Unknown]:
    lstms = [site for site in trial.sites if site.cell.kind == "lstm"]
    if lstms:
        own = lstms[0].cell.conventions.forget_bias
        yield Unknown(lstms, _forget_bias, [own - 1, own + 1, own + 3, own - 3, own + 6])
    projected = [site for site in lstms if site.cell.projection is not None]
    for sites, field, fact in ((lstms, "cell_clip", "cell_clip"), (projected, "projection_clip", "proj_clip")):
        if sites:
            yield Unknown(sites, partial(_clip, field, fact), [0.3, 1, 0.1, 3, 10], _takes_facts(sites[0].cell))


def _takes_facts(cell: Cell) -> bool:
    from_tf = cell.conventions.framework.lower().startswith("tensorflow")
    return from_tf or bool(cell.conventions.forget_bias or cell.cell_clip or cell.projection_clip)


def _stating(fact: str, value: float) -> str:
    return (
        f"If the expected outputs are the source's own and its file does not record this, state {fact}={value:g} "
        f"(--set {fact}={value:g})."
    )


def _forget_bias(sites: Sequence[Site], value: float) -> Mistake:
    own = {site.cell.conventions.forget_bias for site in sites}
    has = " and ".join(f"{each:g}" for each in sorted(own))
    how = ": it is missing" if value == 0 else ": it is doubled" if own == {value / 2} else ""
    if own == {0} and not _takes_facts(sites[0].cell):
        fix = "This source adds nothing at run time, since its forget bias is in the stored bias. Add none in a port."
    else:
        fix = f"{_stating('forget_bias', value)} If they come from a port, have it add {has} to the forget gate, once."
    return Mistake(
        "forget_bias",
        f"The forget bias should be about {value:g} to give the expected outputs, where the model has {has}{how}.",
        fix,
        cell_edits(sites, partial(with_forget_bias, value)),
    )


def _clip(field: str, fact: str, sites: Sequence[Site], value: float) -> Mistake:
    fix = "This source never clips. Clip nothing in a port."
    if _takes_facts(sites[0].cell):
        fix = f"{_stating(fact, value)} If they come from a port, have it clip as the model does."
    return Mistake(
        fact,
        f"The {fact} should be about {value:g} to give the expected outputs, where the model has "
        f"{getattr(sites[0].cell, field) or 'none'}.",
        fix,
        cell_edits(sites, partial(changed, **{field: max(value, 0)})),
    )


def least_squares(
    residuals: Callable[[Sequence[float]], NDArray | None], guesses: Sequence[Sequence[float]]
) -> list[float]:
    """The values with the smallest residuals: the best guess at each, then Gauss-Newton steps while they help."""
    at = cache(residuals)

    def size(values: tuple[float, ...]) -> float:
        found = at(values)
        return math.inf if found is None else float(found @ found)

    def moved(values: tuple[float, ...], index: int, value: float) -> tuple[float, ...]:
        return *values[:index], value, *values[index + 1 :]

    best = tuple(choices[0] for choices in guesses)
    for index, choices in [*enumerate(guesses)] * len(guesses):
        best = min((moved(best, index, guess) for guess in choices), key=size)
    for _ in range(_MOST_STEPS):
        nearby = [at(moved(best, index, value + _NUDGE)) for index, value in enumerate(best)]
        if (here := at(best)) is None or any(each is None for each in nearby):
            break
        slopes = (np.array(nearby) - here).T / _NUDGE
        step = np.clip(np.linalg.lstsq(slopes, -here, rcond=None)[0], -2, 2)
        trials = (tuple((best + share * step).tolist()) for share in (1, 0.3))
        better = next((each for each in trials if size(each) < _LEAST_PROGRESS * size(best)), None)
        if better is None:
            break
        best = better
    return list(best)
