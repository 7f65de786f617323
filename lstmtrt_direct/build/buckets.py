"""Chooses the fixed lengths that stand in for a time axis of variable length, which no CUDA graph can hold."""

import math
from dataclasses import replace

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


def bucket_specs(spec: BuildSpec) -> tuple[str | None, dict[int, BuildSpec]]:
    """The axis, and a spec for each bucket's length. By default, a model that cannot have buckets has none."""
    choice = spec.options.buckets
    axes = [axis for axis, (low, _, high) in spec.ranges.items() if is_time(axis) and low < high]
    if choice is None:
        stated = stated_ranges(spec.model, spec.options.shapes or {})
        if len(axes) != 1 or axes[0] not in stated or spec.options.early_exit:
            return None, {}
    elif not choice:
        return None, {}
    elif len(axes) != 1:
        raise Error(f"buckets need exactly one time axis with a range, and this build has {axes}; see shapes=...")
    (axis,) = axes
    low, _, high = spec.ranges[axis]
    lengths = sorted(set(choice)) if isinstance(choice, tuple) else default_lengths(low, high)
    if lengths[0] < low or lengths[-1] > high:
        raise Error(f"buckets is {choice}, but {axis} runs from {low} to {high}; give lengths in that range")
    if choice is None and _weight_bytes(spec.model) * len(lengths) > _MAX_DEFAULT_BYTES:
        return None, {}
    conditions = spec.model.all_conditions()
    suitable = [n for n in lengths if all(each.holds({axis: n}) is not False for each in conditions)]
    others = {name: sizes for name, sizes in spec.ranges.items() if name != axis}
    try:
        return axis, {n: replace(spec, model=for_bucket(spec.model, axis, n), ranges=others) for n in suitable}
    except Unsupported:
        if choice is None:
            return None, {}
        raise


def default_lengths(low: int, high: int) -> list[int]:
    """No sequence is padded by more than a fifth, or by more than three steps if that is more."""
    lengths = [high]
    while (shorter := min(math.ceil(lengths[-1] / _MAX_WASTE) - 1, lengths[-1] - _SMALLEST_GAP)) >= low:
        lengths.append(shorter)
    return lengths[::-1]


def _weight_bytes(model: Model) -> int:
    return sum(array.nbytes for array in arrays_in(model.graph))
