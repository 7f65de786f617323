"""Chooses the fixed lengths that stand in for a time axis of variable length, which no CUDA graph can hold."""

import logging
import math
import warnings
from dataclasses import dataclass, field, replace

from .._errors import Error, Unsupported
from ..passes.pipeline import for_bucket
from ..schema import Model
from ..schema.base import arrays_in
from .ranges import is_time, stated_ranges
from .spec import BuildSpec

# Each bucket holds its own copy of the weights.
_MAX_DEFAULT_BYTES = 512 << 20
_MAX_WASTE = 1.2
_SMALLEST_GAP = 4

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Buckets:
    axis: str | None = None
    specs: dict[int, BuildSpec] = field(default_factory=dict)  # by length
    notes: tuple[str, ...] = ()  # why the build lacks buckets that it would otherwise have


def bucket_specs(spec: BuildSpec) -> Buckets:
    """By default, a model that cannot have buckets has none, with a warning."""
    choice = spec.options.buckets
    axes = [axis for axis, (low, _, high) in spec.ranges.items() if is_time(axis) and low < high]
    if choice is None:
        stated = stated_ranges(spec.model, spec.options.shapes or {})
        if len(axes) != 1 or axes[0] not in stated or spec.options.early_exit:
            return Buckets()
    elif not choice:
        return Buckets()
    elif len(axes) != 1:
        raise Error(f"buckets need exactly one time axis with a range, and this build has {axes}; see shapes=...")
    (axis,) = axes
    low, _, high = spec.ranges[axis]
    lengths = sorted(set(choice)) if isinstance(choice, tuple) else default_lengths(low, high)
    if lengths[0] < low or lengths[-1] > high:
        raise Error(f"buckets is {choice}, but {axis} runs from {low} to {high}; give lengths in that range")
    if choice is None and (size := _weight_bytes(spec.model) * len(lengths)) > _MAX_DEFAULT_BYTES:
        return _dropped(
            f"{len(lengths)} buckets would hold {size >> 20} MiB of weights; build with buckets=True to have them, "
            "with a few lengths such as buckets=(64, 256), or with buckets=False"
        )
    try:
        return _padded(spec, axis, lengths)
    except Unsupported as error:
        if choice is None:
            return _dropped(str(error))
        raise


def _padded(spec: BuildSpec, axis: str, lengths: list[int]) -> Buckets:
    conditions = spec.model.all_conditions()
    unmet = {n: each for n in lengths for each in conditions if each.holds({axis: n}) is False}
    why = f"the model needs {next(iter(unmet.values()))}" if unmet else ""
    if len(unmet) == len(lengths):
        return _dropped(f"{why}, which none of the lengths {lengths} meets; give buckets=(...) lengths that do")
    others = {name: sizes for name, sizes in spec.ranges.items() if name != axis}
    specs = {n: replace(spec, model=for_bucket(spec.model, axis, n), ranges=others) for n in lengths if n not in unmet}
    _log.info("%s has buckets of lengths %s", axis, list(specs))
    # Of the default lengths, those that the model cannot take are missed only if they leave long inputs without one.
    is_missed = unmet and (isinstance(spec.options.buckets, tuple) or lengths[-1] in unmet)
    notes = _warned(f"The engine has no buckets of lengths {list(unmet)}: {why}") if is_missed else ()
    return Buckets(axis, specs, notes)


def _dropped(why: str) -> Buckets:
    return Buckets(notes=_warned(f"The engine has no buckets, so calls of varying length are slower: {why}"))


def _warned(note: str) -> tuple[str, ...]:
    warnings.warn(note, stacklevel=2)
    return (note,)


def default_lengths(low: int, high: int) -> list[int]:
    """No sequence is padded by more than a fifth, or by more than three steps if that is more."""
    lengths = [high]
    while (shorter := min(math.ceil(lengths[-1] / _MAX_WASTE) - 1, lengths[-1] - _SMALLEST_GAP)) >= low:
        lengths.append(shorter)
    return lengths[::-1]


def _weight_bytes(model: Model) -> int:
    return sum(array.nbytes for array in arrays_in(model.graph))
