"""How far one output lies from another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...schema.base import NDArray
from ..report.findings import Difference
from .trial import Stacked, Trial

# A wrong convention moves outputs by 1e-2 or more. TF32 and fp16 both keep 11 bits, but fp16 rounds the state too.
TOLERANCES = {"fp32": 1e-4, "tf32": 5e-3, "fp16": 1e-2}
_SMALL_SCALE = 0.1
_SMALLEST_SCALE = 2e-3  # at which FP32's tolerance is the rounding of values near 1
_MASKING_VALUE = 1e4
_BLOCK = 1 << 16  # values at a time, so that the output of a large vocabulary is never copied in float64
_BEYOND_RECOGNITION = 0.25


def error_scale(want: NDArray) -> NDArray:
    """What an error is measured against: each value's own size, plus the usual size of its output."""
    return np.asarray(_usual_size(want) + _sizes(want))


def _sizes(want: NDArray) -> NDArray:
    return np.abs(np.nan_to_num(want.astype(np.float64), posinf=0, neginf=0))


def _usual_size(want: NDArray) -> float:
    """1, unless all the values are smaller or most are larger.

    The huge ones that fill masked scores do not count, since they would hide errors in the rest. Small ones may be
    differences of larger ones, so they get some slack, but not so much that any softmax over many words would pass.
    """
    largest, sample = 0.0, [np.zeros(0)]
    for (block,) in _blocks(want):
        size = _sizes(block)
        ordinary = size[size < _MASKING_VALUE]
        largest = max(largest, ordinary.max(initial=0))
        sample.append(ordinary[:: 1 + want.size // _BLOCK].copy())
    ordinary = np.concatenate(sample)
    slack = np.clip(100 * largest, _SMALLEST_SCALE, _SMALL_SCALE)
    return float(max(min(largest, 1), np.median(ordinary), slack)) if ordinary.size else 1


def _blocks(*arrays: NDArray) -> Iterator[tuple[NDArray, ...]]:
    """The entries of arrays of one shape, in order, whatever their layouts."""
    flags: list[Any] = ["external_loop", "buffered", "zerosize_ok"]
    for blocks in np.nditer(arrays, flags, order="C", buffersize=_BLOCK):
        yield tuple(blocks) if len(arrays) > 1 else (np.asarray(blocks),)


def signed_errors(got: NDArray, want: NDArray) -> NDArray:
    """Zero where both hold the same infinity or NaN, and infinite where only one does."""
    with np.errstate(all="ignore"):
        errors = got.astype(np.float64) - want
        same = (got == want) | (np.isnan(got) & np.isnan(want))
    return np.where(same, 0, np.where(np.isnan(errors), np.inf, errors))


def scaled_errors(got: NDArray, want: NDArray) -> NDArray:
    """Integers have no scale: where ours are integers, any difference is beyond every tolerance."""
    return _measured(got, want)[0]


def _measured(got: NDArray, want: NDArray) -> tuple[NDArray, float]:
    """The scaled errors, and the largest absolute one."""
    scaled, largest, start, usual = np.empty(want.size, np.float32), 0.0, 0, _usual_size(want)
    for ours, theirs in _blocks(got, want):
        errors = np.abs(signed_errors(ours, theirs))
        largest = max(largest, float(errors.max()))
        with np.errstate(over="ignore"):
            scaled[start : start + errors.size] = errors / (usual + _sizes(theirs)) if got.dtype.kind == "f" else errors
        start += errors.size
    return scaled.reshape(want.shape), largest


def flat_errors(got: Stacked, want: Stacked) -> NDArray:
    return np.concatenate([scaled_errors(y, expected).ravel() for y, expected in zip(got, want)])


def differences(
    trial: Trial, got: Stacked, want: Stacked, tolerance: float, noise: Stacked | None = None
) -> tuple[Difference, ...]:
    """`noise` has the shapes of `got`, and holds the scaled error that rounding alone can cause in each value."""
    noises: Sequence[NDArray | None] = [None] * len(got) if noise is None else trial.unpadded(noise, want)
    found = [
        difference(name, y, expected, axis, tolerance, its_noise)
        for name, y, expected, axis, its_noise in zip(
            trial.names, trial.unpadded(got, want), want, trial.time_axes, noises
        )
    ]
    found += [Difference(name, False, remark="no expected output was given") for name in trial.names[len(want) :]]
    found += [
        Difference(f"out_{i}", False, remark=f"the model has only {len(got)} output(s)")
        for i in range(len(got), len(want))
    ]
    return tuple(found)


def difference(
    name: str, got: NDArray, want: NDArray, time_axis: int | None, tolerance: float, noise: NDArray | None = None
) -> Difference:
    if got.shape != want.shape:
        first = int(got.shape[:1] == want.shape[:1])  # the calls are no axis to the user
        return Difference(name, False, remark=f"has shape {got.shape[first:]}, expected {want.shape[first:]}")
    errors, absolute = _measured(got, want)
    beyond = int(np.count_nonzero(errors > tolerance))
    nothing_but_nan = bool(want.size and np.isnan(want).all())
    found = Difference(
        name,
        ok=not beyond and not nothing_but_nan,
        error=float(errors.max(initial=0)),
        absolute_error=absolute,
        error_by_step=_by_step(errors, time_axis),
        remark=_remark(got, want, beyond),
    )
    if noise is None or not beyond or nothing_but_nan or (errors > np.maximum(noise, tolerance)).any():
        return found
    largest, undecided = float(noise.max()), float(np.mean(noise > _BEYOND_RECOGNITION))
    remark = f"{found.remark}, but by no more than rounding does (up to {largest:.0e})"
    return replace(found, ok=True, noise=largest, undecided=undecided, remark=remark)


def _by_step(errors: NDArray, time_axis: int | None) -> tuple[float, ...]:
    """A stateful model's steps run on from call to call. With no time axis, each of its calls is a step."""
    kept = (0,) if time_axis is None else (0, time_axis + 1)
    by_step = errors.max(axis=tuple(axis for axis in range(errors.ndim) if axis not in kept), initial=0).ravel()
    return tuple(by_step.tolist()) if len(by_step) > 1 else ()


def _remark(got: NDArray, want: NDArray, beyond_tolerance: int) -> str:
    ours, theirs = (int((~np.isfinite(y)).sum()) for y in (got, want))
    if ours or theirs:
        return f"{ours} of {got.size} values are NaN or infinite, against {theirs} expected"
    return f"{beyond_tolerance} of {got.size} values differ" if beyond_tolerance else ""
