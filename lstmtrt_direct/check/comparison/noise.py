"""Telling a wrong translation from a model that amplifies rounding.

Some models turn the last bit of a float into a visible error, as an LSTM with large weights does. How far is measured
by running the reference with its own values rounded. Only a model that this moves gets more than the tolerance.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...schema.base import NDArray
from ..diagnosis.replay import replay
from ..diagnosis.rounding import rounded_throughout
from ..frameworks.runner import FP32_BITS
from ..report.findings import Difference
from .errors import differences, scaled_errors
from .trial import Stacked, Trial

_MOST_BITS = 22  # two fewer than the weights have, or rounding would leave them alone
_MARGIN = 8  # one run's rounding may happen to be amplified much more than another's
_MOST_UNDECIDED = 0.9
_MIN_EXPONENT, _MAX_EXPONENT = -149, 129


def judged(
    trial: Trial, got: Stacked, want: Stacked, tolerance: float, bits: Callable[[], int] = lambda: FP32_BITS
) -> tuple[Difference, ...]:
    """The differences, less those that floats of so many significant bits account for."""
    found = differences(trial, got, want, tolerance)
    if all(each.ok for each in found) or any(each.error is None for each in found):
        return found
    return differences(trial, got, want, tolerance, _noise(trial, min(bits(), _MOST_BITS)))


def is_undecided(found: Sequence[Difference]) -> bool:
    """Whether rounding changes an output so much that hardly any of it could be compared."""
    return all(each.ok for each in found) and any(each.undecided > _MOST_UNDECIDED for each in found)


def _noise(trial: Trial, bits: int) -> Stacked | None:
    """Three runs are few, so each value gets the largest error along the last axis of its output."""
    largest = [np.float32(0) for _ in trial.reference]
    for direction in (np.round, np.floor, np.ceil):
        outputs = replay(trial, [rounded_throughout(trial, partial(_rounded, bits, direction))])
        if outputs is None:
            return None
        errors = (scaled_errors(y, exact) for y, exact in zip(outputs, trial.reference))
        largest = [np.maximum(old, new.max(-1, keepdims=True, initial=0)) for old, new in zip(largest, errors)]
    return [np.broadcast_to(_MARGIN * each, y.shape) for each, y in zip(largest, trial.reference)]


def _rounded(bits: int, direction: Callable[[NDArray], NDArray], x: NDArray) -> NDArray:
    """What lies far outside FP32's range is lost too. Its largest number, with which masks are filled, is not."""
    mantissa, exponent = np.frexp(x)
    rounded = np.ldexp(direction(np.ldexp(mantissa, bits)), exponent - bits)
    return np.where(exponent > _MAX_EXPONENT, x * np.inf, np.where(exponent < _MIN_EXPONENT, 0, rounded))
