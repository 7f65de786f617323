"""The outputs that mistakes must reproduce, and how far a replay is from them."""

import math
from collections.abc import Sequence

import numpy as np

from ...schema import Port
from ...schema.base import NDArray
from ..comparison.errors import TOLERANCES, error_scale, flat_errors, scaled_errors, signed_errors
from ..comparison.trial import Stacked, Trial
from .mistake import Mistake
from .replay import replay

_ENOUGH_VALUES = 200


class Target:
    def __init__(self, trial: Trial, expected: Stacked) -> None:
        self.trial, self.expected = trial, expected
        self._scales = [error_scale(y) for y in expected]

    def outputs(self, mistakes: Sequence[Mistake]) -> Stacked | None:
        return _fitted(self.trial, replay(self.trial, mistakes), self.expected)

    def residuals(self, mistakes: Sequence[Mistake]) -> NDArray | None:
        """Scaled errors, with wild ones capped. None if the outputs have other shapes."""
        if (outputs := self.outputs(mistakes)) is None:
            return None
        errors = [
            signed_errors(y, want) / (scale if y.dtype.kind == "f" else 1)
            for y, want, scale in zip(outputs, self.expected, self._scales)
        ]
        return np.concatenate([np.clip(each, -1, 1).ravel() for each in errors])


class _Rows(Target):
    """A few rows of the batch, which replay several times faster."""

    def __init__(self, whole: Target, rows: NDArray) -> None:
        self._whole, self._rows, signature = whole, rows, whole.trial.signature
        self.part = Trial(whole.trial.model, self._taken(whole.trial.given, signature.user_inputs))
        super().__init__(whole.trial, self._taken(whole.expected, signature.user_outputs))

    def outputs(self, mistakes: Sequence[Mistake]) -> Stacked | None:
        if not any(mistake.needs_whole_batch for mistake in mistakes):
            return _fitted(self.part, replay(self.part, mistakes), self.expected)
        outputs = self._whole.outputs(mistakes)
        return outputs and self._taken(outputs, self.trial.signature.user_outputs)

    def _taken(self, arrays: Stacked, ports: Sequence[Port]) -> Stacked:
        return [x.take(self._rows, _batch_axes(port)[0]) for x, port in zip(arrays, ports)]

    def stands_alone(self) -> bool:
        """False of a model that mixes its rows."""
        in_batch = self._taken(self.trial.reference, self.trial.signature.user_outputs)
        return bool(flat_errors(self.part.reference, in_batch).max(initial=0) <= TOLERANCES["fp32"])


def worst_rows(whole: Target) -> Target | None:
    """The rows that differ most, if the batch can be cut and is much larger than a search needs."""
    trial, signature = whole.trial, whole.trial.signature
    ours = _fitted(trial, trial.reference, whole.expected)
    if ours is None or any(len(_batch_axes(port)) != 1 for port in (*signature.inputs, *signature.outputs)):
        return None
    batch = trial.sizes["batch"]
    count = math.ceil(_ENOUGH_VALUES * batch / sum(y.size for y in ours))
    if 2 * count > batch or any("batch" in str(condition) for condition in signature.conditions):
        return None
    by_row = [
        np.moveaxis(scaled_errors(y, want), _batch_axes(port)[0], 0).reshape(batch, -1)
        for y, want, port in zip(ours, whole.expected, signature.user_outputs)
    ]
    rows = _Rows(whole, np.sort(np.argsort(np.hstack(by_row).max(1))[-count:]))
    return rows if rows.stands_alone() else None


def _batch_axes(port: Port) -> list[int]:
    """Counted with the axis of calls in front."""
    return [axis for axis, size in enumerate(port.shape, 1) if str(size) == "batch"]


def _fitted(trial: Trial, outputs: Stacked | None, expected: Stacked) -> Stacked | None:
    outputs = outputs and trial.unpadded(outputs, expected, only_padding=False)
    return outputs if outputs and [y.shape for y in outputs] == [y.shape for y in expected] else None
