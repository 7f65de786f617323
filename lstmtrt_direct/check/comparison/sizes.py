"""The sizes at which a model is tried."""

import math
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from ...runtime.signature import Signature
from ...schema import Model, dims
from ...schema.base import arrays_in
from ...schema.dims import Symbolic

AxisSizes: TypeAlias = dict[str, int]

_BATCH = 3  # enough rows for ragged lengths
_FEW_STEPS = 5
_MOST_STEPS = 256
_INNER_STEPS = 3  # to be left after strides and pooling, so that a recurrence shows
_NEARBY = 12
_BESIDE_AN_END = 8
# What a trial at the end of a range may take, unless the usual sizes take more.
_MOST_ENTRIES = 1 << 24
_MAX_STEPS = 2048
# What the check while reading may take at the example's length: the entries of a tensor, and multiplications.
_CHEAP_ENTRIES = 1 << 18
_CHEAP_WORK = 1 << 26


def is_batch(axis: str) -> bool:
    return axis.endswith("batch")


def usual_sizes(signature: Signature) -> AxisSizes:
    """The engine's usual sizes, with fewer rows and steps where its ranges and the model allow."""
    usual = {axis: size for axis, (_, size, _) in signature.ranges.items()}
    quick = {
        axis: min(max(_BATCH if is_batch(axis) else min(size, _MOST_STEPS), low), high)
        for axis, (low, size, high) in signature.ranges.items()
    }
    return quick if _holds(signature, quick) else usual


def range_ends(model: Model, signature: Signature) -> tuple[list[AxisSizes], AxisSizes]:
    """Every axis at its least, and each at its greatest. Also the axes that had to stop short of that, and where."""
    ranges, usual = signature.ranges, usual_sizes(signature)
    least, greatest = ({axis: each[end] for axis, each in ranges.items()} for end in (0, 2))
    if least == greatest:
        return [], {}
    types = model.types()
    entries = {dims.product(each.shape) for each in types.values()}
    steps = {0, *(node.op.time_size([types[value] for value in node.inputs]) or 0 for node in model.graph.nodes)}

    def affordable(sizes: AxisSizes) -> bool:
        return all(
            max(_at(each, sizes) for each in counts) <= max(limit, *(_at(each, usual) for each in counts))
            for counts, limit in ((entries, _MOST_ENTRIES), (steps, _MAX_STEPS))
        )

    modest = {axis: max(min(size, _BESIDE_AN_END), least[axis]) for axis, size in usual.items()}
    ends, too_large = [least], AxisSizes()
    for axis in (axis for axis in ranges if least[axis] < greatest[axis]):
        tops = [greatest[axis] >> halvings for halvings in range((greatest[axis] // usual[axis]).bit_length())]
        tried = ({**others, axis: top} for top in tops for others in (modest, least, usual, greatest))
        sizes = next((each for each in tried if _holds(signature, each) and affordable(each)), usual)
        ends += [sizes] if sizes not in ends else []
        too_large |= {axis: sizes[axis]} if sizes[axis] < greatest[axis] else {}
    return ends, too_large


def small_sizes(model: Model, signature: Signature, *, up_to_example: bool = False) -> list[AxisSizes]:
    """Two small sizes for each dynamic axis, as far as the model allows. Axes get different sizes where possible."""
    axes = model.open_axes
    known = dict(model.example_sizes) if set(axes) <= set(model.example_sizes) else _any_sizes(axes, signature)
    if known is None:
        return []
    types = model.types().values()
    derived = {size for each in types for size in each.shape if isinstance(size, Symbolic)}
    floors = {size: min(_INNER_STEPS, _at(size, known)) for size in derived if not size.name}

    def resized(least: Mapping[str, int]) -> AxisSizes:
        sizes = dict(known)
        for axis in axes:
            for size in _candidates(least[axis], known[axis]):
                tried = {**sizes, axis: size}
                if _holds(signature, tried) and all(_at(each, tried) >= floor for each, floor in floors.items()):
                    sizes = tried
                    break
        return sizes

    first = resized({axis: 2 if is_batch(axis) else _FEW_STEPS + index for index, axis in enumerate(axes)})
    second = resized({axis: size + (1 if is_batch(axis) else 3) for axis, size in first.items()})
    if up_to_example and model.example_sizes:  # the user's code may have windows and limits that short inputs miss
        like = {
            axis: max(size, 0 if is_batch(axis) else min(known[axis], _MOST_STEPS)) for axis, size in second.items()
        }
        if like != second and _holds(signature, like):
            largest = max(_at(dims.product(each.shape), like) for each in types)
            work = sum(each.size for each in arrays_in(model.graph)) * math.prod(like.values())
            second = like if largest <= _CHEAP_ENTRIES and work <= _CHEAP_WORK else second
    return [first] if first == second else [first, second]


def _any_sizes(axes: Iterable[str], signature: Signature) -> AxisSizes | None:
    """Sizes that suit a model which was read without examples, with room for some strides."""
    for size in (*range(32, 32 + _NEARBY), *(2**power for power in range(6, 18)), *range(31, 0, -1)):
        if _holds(signature, sizes := {axis: 2 if is_batch(axis) else size for axis in axes}):
            return sizes
    return None


def _candidates(least: int, known: int) -> list[int]:
    spread = {*(2**power for power in range(4, 18)), known // 4, known // 2, known, known + 1, 2 * known}
    return sorted({*range(least, least + _NEARBY), *(size for size in spread if least <= size <= 2 * known)})


def _at(size: dims.Dim, sizes: Mapping[str, int]) -> int:
    return dims.fixed(dims.substitute(size, sizes))


def _holds(signature: Signature, sizes: Mapping[str, int]) -> bool:
    return all(condition.holds(sizes) for condition in signature.conditions)
