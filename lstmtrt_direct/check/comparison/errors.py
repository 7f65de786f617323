"""How far one output lies from another."""

import numpy as np

from ...schema.base import NDArray
from ..report.findings import Difference
from .trial import Stacked, Trial

# A wrong convention moves outputs by 1e-2 or more. TF32 and fp16 both keep 11 bits, but fp16 rounds the state too.
TOLERANCES = {"fp32": 1e-4, "tf32": 5e-3, "fp16": 1e-2}
_SMALLEST_SCALE = 0.1
_MASKING_VALUE = 1e4


def error_scale(want: NDArray) -> NDArray:
    """What an error is measured against: each value's own size, plus the usual size of its output.

    The latter is 1, unless all the values are smaller or most are larger. The huge ones that fill masked scores
    do not count, since they would hide errors in the rest.
    """
    size = np.abs(np.nan_to_num(want.astype(np.float64), posinf=0, neginf=0))
    ordinary = size[size < _MASKING_VALUE]
    usual = max(min(ordinary.max(), 1), np.median(ordinary), _SMALLEST_SCALE) if ordinary.size else 1
    return np.asarray(usual + size)


def signed_errors(got: NDArray, want: NDArray) -> NDArray:
    """Zero where both hold the same infinity or NaN, and infinite where only one does."""
    with np.errstate(all="ignore"):
        errors = got.astype(np.float64) - want
        same = (got == want) | (np.isnan(got) & np.isnan(want))
    return np.where(same, 0, np.where(np.isnan(errors), np.inf, errors))


def scaled_errors(got: NDArray, want: NDArray) -> NDArray:
    """Integers have no scale: where ours are integers, any difference is beyond every tolerance."""
    errors = np.abs(signed_errors(got, want))
    return np.asarray(errors / error_scale(want) if got.dtype.kind == "f" else errors)


def flat_errors(got: Stacked, want: Stacked) -> NDArray:
    return np.concatenate([scaled_errors(y, expected).ravel() for y, expected in zip(got, want)])


def differences(trial: Trial, got: Stacked, want: Stacked, tolerance: float) -> tuple[Difference, ...]:
    found = [
        difference(name, y, expected, axis, tolerance)
        for name, y, expected, axis in zip(trial.names, trial.unpadded(got, want), want, trial.time_axes)
    ]
    found += [Difference(name, False, remark="no expected output was given") for name in trial.names[len(want) :]]
    found += [
        Difference(f"out_{i}", False, remark=f"the model has only {len(got)} output(s)")
        for i in range(len(got), len(want))
    ]
    return tuple(found)


def difference(name: str, got: NDArray, want: NDArray, time_axis: int | None, tolerance: float) -> Difference:
    if got.shape != want.shape:
        first = int(got.shape[:1] == want.shape[:1] == (1,))  # a single call is no axis to the user
        return Difference(name, False, remark=f"has shape {got.shape[first:]}, expected {want.shape[first:]}")
    errors = scaled_errors(got, want)
    worst = float(errors.max(initial=0))
    nothing_but_nan = bool(want.size and np.isnan(want).all())
    return Difference(
        name,
        ok=worst <= tolerance and not nothing_but_nan,
        error=worst,
        absolute_error=float(np.abs(signed_errors(got, want)).max(initial=0)),
        error_by_step=_by_step(errors, time_axis),
        remark=_remark(got, want, int((errors > tolerance).sum())),
    )


def _by_step(errors: NDArray, time_axis: int | None) -> tuple[float, ...]:
    """A stateful model's steps run on from call to call. With no time axis, each of its calls is a step."""
    if time_axis is not None:
        errors = np.concatenate(np.moveaxis(errors, time_axis + 1, 1))
    return tuple(errors.max(axis=tuple(range(1, errors.ndim)), initial=0).tolist()) if len(errors) > 1 else ()


def _remark(got: NDArray, want: NDArray, beyond_tolerance: int) -> str:
    ours, theirs = (int((~np.isfinite(y)).sum()) for y in (got, want))
    if ours or theirs:
        return f"{ours} of {got.size} values are NaN or infinite, against {theirs} expected"
    return f"{beyond_tolerance} of {got.size} values differ" if beyond_tolerance else ""
