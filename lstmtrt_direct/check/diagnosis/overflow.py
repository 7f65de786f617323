"""Finding where fp16 overflows."""

from collections.abc import Iterator

import numpy as np

from ...schema.base import NDArray
from ..comparison.errors import TOLERANCES, flat_errors
from ..comparison.trial import Stacked, Trial
from ..report.findings import Cause
from .mistake import Arrays, Mistake
from .replay import replay
from .rounding import FP16_MAX


def fp16_overflow(trial: Trial, got: Stacked) -> Cause | None:
    """The first overflow that would spoil the values that are spoiled. Many do no harm, as in a masked score."""

    def spoiled(outputs: Stacked) -> NDArray:
        return flat_errors(outputs, trial.reference) > TOLERANCES["fp16"]

    if [y.shape for y in got] != [y.shape for y in trial.reference]:
        return None
    for mistake in _overflows(trial):
        if (outputs := replay(trial, [mistake])) is not None:
            seen, expected = spoiled(got), spoiled(outputs)
            if 2 * (seen & expected).sum() > (seen | expected).sum():
                return mistake.as_cause()
    return None


def _overflows(trial: Trial) -> Iterator[Mistake]:
    kind, fix = "fp16_overflow", "Build with precision='tf32' or 'fp32', or scale those values down."

    def finding(place: str, peak: float) -> str:
        return f"fp16 overflows: {place} reaches {peak:.3g}, and the largest fp16 number is {FP16_MAX:g}."

    for port, x in zip(trial.signature.user_inputs, trial.given):
        if (peak := _peak([x])) > FP16_MAX:
            yield Mistake(kind, finding(f"input {port.name!r}", peak), fix, on_inputs=_overflowed)
    for index, node in enumerate(trial.graph.nodes):
        if (peak := _peak([trial.values[value] for value in node.outputs])) > FP16_MAX:
            yield Mistake(
                kind, finding(node.place, peak), fix, arounds={(index,): lambda it: _overflowed(it.run(it.inputs))}
            )


def _peak(arrays: Arrays) -> float:
    return max((np.abs(x[np.isfinite(x)]).max(initial=0) for x in arrays if x.dtype.kind == "f"), default=0)


def _overflowed(arrays: Arrays) -> list[NDArray]:
    return [np.where(np.abs(x) > FP16_MAX, np.copysign(np.inf, x), x) if x.dtype.kind == "f" else x for x in arrays]
