"""Mistakes that have a number to estimate: the facts that a checkpoint does not record."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...schema import Cell
from ...schema.base import NDArray
from ..comparison.layers import Site
from ..comparison.trial import Trial
from .mistake import Mistake, cell_edits, changed
from .weights import with_forget_bias

_MOST_STEPS = 12
_SETTLED = 1e-6


@dataclass(frozen=True, eq=False)
class Unknown:
    """A family of mistakes, one for each value."""

    sites: Sequence[Site]
    make: Callable[[Sequence[Site], float], Mistake]
    guesses: Sequence[float]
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
    from_tf = [site for site in lstms if _takes_facts(site.cell)]
    projected = [site for site in from_tf if site.cell.projection is not None]
    for sites, field, fact in ((from_tf, "cell_clip", "cell_clip"), (projected, "projection_clip", "proj_clip")):
        if sites:
            yield Unknown(sites, partial(_clip, field, fact), [0.3, 1, 0.1, 3, 10])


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
    return Mistake(
        fact,
        f"The {fact} should be about {value:g} to give the expected outputs, where the model has "
        f"{getattr(sites[0].cell, field) or 'none'}.",
        f"{_stating(fact, value)} If they come from a port, have it clip as the model does.",
        cell_edits(sites, partial(changed, **{field: max(value, 0)})),
    )


def least_squares(residuals: Callable[[float], NDArray | None], guesses: Sequence[float]) -> float | None:
    """The value with the smallest residuals, by secant steps from the best guesses."""
    tried = {guess: found for guess in guesses if (found := residuals(guess)) is not None}
    if len(tried) < 2:
        return None

    def size(value: float) -> float:
        return float(tried[value] @ tried[value])

    stalls = 0
    for _ in range(_MOST_STEPS):
        best = min(tried, key=size)
        near = min((value for value in tried if value != best), key=lambda value: abs(value - best))
        slope = (tried[best] - tried[near]) / (best - near)
        step = float(np.clip(-(slope @ tried[best]) / (slope @ slope), -2, 2)) if slope.any() else 0.0
        value = (best + near) / 2 if best + step in tried else best + step
        if abs(step) < _SETTLED or stalls == 2 or (found := residuals(value)) is None:
            break
        tried[value] = found
        stalls = stalls + 1 if size(value) > 0.8 * size(best) else 0
    return min(tried, key=size)
