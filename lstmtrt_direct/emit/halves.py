"""The range of FP16."""

import numpy as np

from ..schema.base import NDArray

_LEAST_HALF, GREATEST_HALF = 2.0**-14, 65504.0


def fits_half(array: NDArray) -> bool:
    """False of a large fill value and of a tiny epsilon."""
    largest = largest_finite(array)
    return largest == 0 or _LEAST_HALF <= largest <= GREATEST_HALF


def largest_finite(array: NDArray) -> float:
    largest = max(float(array.max(initial=0)), -float(array.min(initial=0)))
    return largest if np.isfinite(largest) else float(np.abs(array[np.isfinite(array)]).max(initial=0))
