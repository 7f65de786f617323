"""The range of FP16."""

import numpy as np

from ..schema.base import NDArray

_FP16_MIN_NORMAL, FP16_MAX = 2.0**-14, 65504.0


def fits_fp16(array: NDArray) -> bool:
    """False of a large fill value and of a tiny epsilon."""
    largest = largest_finite(array)
    return largest == 0 or _FP16_MIN_NORMAL <= largest <= FP16_MAX


def largest_finite(array: NDArray) -> float:
    largest = max(float(array.max(initial=0)), -float(array.min(initial=0)))
    return largest if np.isfinite(largest) else float(np.abs(array[np.isfinite(array)]).max(initial=0))
