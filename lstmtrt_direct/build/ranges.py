"""Settles the sizes that an engine is built for, from `shapes`, the examples and the defaults."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

from .._errors import Error
from ..runtime.signature import Range, Signature
from ..schema import Model, Port, dims
from ..schema.base import NDArray
from ..schema.sizes import Condition

DEFAULT_BATCH: Range = (1, 8, 64)
DEFAULT_TIME: Range = (1, 64, 512)


def is_time(axis: str) -> bool:
    return axis == "time" or axis.endswith("_time")


def settle_ranges(
    model: Model, examples: Sequence[NDArray] | None, shapes: Mapping[str, Any] | None
) -> dict[str, Range]:
    """A range for every dynamic axis."""
    signature = Signature.of(model)
    ranges: dict[str, Range] = {}
    if examples is not None:
        signature.check_count(examples)
        ranges = {axis: (size, size, size) for axis, size in signature.sizes([x.shape for x in examples]).items()}
    ranges.update(stated_ranges(model, shapes or {}))
    for axis in model.open_axes:
        if axis not in ranges:
            ranges[axis] = _default_range(model, axis, signature.conditions)
    _check_conditions(ranges, signature.conditions)
    return ranges


def stated_ranges(model: Model, shapes: Mapping[str, Any]) -> dict[str, Range]:
    ports = {name: port for port in model.inputs for name in (port.name.removesuffix(":0"), port.name)}
    axes = [(f"{port.name}_{axis}", str(size)) for port in model.inputs for axis, size in enumerate(port.shape)]
    by_position = {key: axis for key, axis in axes if axis in model.open_axes}  # as an axis with no role is called
    ranges: dict[str, Range] = {}
    for key, given in shapes.items():
        if key in model.open_axes:
            stated: Iterator[tuple[str, Range]] = iter([(key, size_range(key, given))])
        elif key in ports:
            stated = _input_ranges(model, ports[key], given)
        elif key in by_position:
            stated = iter([(by_position[key], size_range(key, given))])
        else:
            _check_fixed_role(model, key, given)
            continue
        for axis, found in stated:
            if ranges.setdefault(axis, found) != found:
                raise Error(f"shapes gives the axis {axis} two ranges, {ranges[axis]} and {found}; give one")
    if "time" in shapes:  # it stands for every sequence's length, unless one has its own entry
        return {**{axis: size_range("time", shapes["time"]) for axis in model.open_axes if is_time(axis)}, **ranges}
    return ranges


def size_range(key: str, given: Any) -> Range:
    sizes = list(given) if isinstance(given, tuple | list) else [given] * 3
    if len(sizes) != 3 or not all(isinstance(n, Integral) for n in sizes) or not 1 <= sizes[0] <= sizes[1] <= sizes[2]:
        raise Error(f"shapes[{key!r}] has {given!r}; give a positive size, or (min, opt, max) in rising order")
    if sizes[2] >= 2**31:
        raise Error(f"shapes[{key!r}] has {given!r}; sizes must fit in 32 bits")
    return int(sizes[0]), int(sizes[1]), int(sizes[2])


def _input_ranges(model: Model, port: Port, given: Any) -> Iterator[tuple[str, Range]]:
    """An input's entry is one shape, or three: min, opt and max."""
    entries: list[Any] = list(given) if isinstance(given, tuple | list) else [None]
    three_shapes = len(entries) == 3 and all(isinstance(entry, tuple | list) for entry in entries)
    shapes = entries if three_shapes else [entries] * 3
    if any(len(shape) != len(port.shape) for shape in shapes):
        raise Error(f"shapes[{port.name!r}] is {given!r}; give one shape like {port.shape}, or three (min, opt, max)")
    for axis, (size, sizes) in enumerate(zip(port.shape, zip(*shapes))):
        found = size_range(port.name, sizes)
        if not isinstance(size, int):
            yield str(size), found
        elif set(found) != {size}:
            raise Error(f"shapes asks for {found} on {_fixed_axis(model, port, axis)}")


def _check_fixed_role(model: Model, key: str, given: Any) -> None:
    """ "batch" and "time" may be stated for a model that fixes them, as long as they agree."""
    fixed = [(port, axis) for port in model.inputs for axis, size in enumerate(port.shape) if isinstance(size, int)]
    if key in ("batch", "time"):
        low, _, high = size_range(key, given)
        if low == high and any(port.shape[axis] == low for port, axis in fixed):
            return
    raise Error(
        f"shapes has {key!r}: {given!r}, but the model has no dynamic axis or input of that name. "
        f"Its dynamic axes are {list(model.open_axes)}, and its inputs {[port.name for port in model.inputs]}"
        + "".join(f"; {_fixed_axis(model, port, axis)}" for port, axis in fixed)
    )


def _fixed_axis(model: Model, port: Port, axis: int) -> str:
    reasons = (each.reason for each in model.fixed_axes if (each.input, each.axis) == (port.name, axis))
    return f"axis {axis} of {port.name!r}, fixed at {port.shape[axis]} ({next(reasons, 'the source declares it so')})"


def _default_range(model: Model, axis: str, conditions: Sequence[Condition]) -> Range:
    example = model.example_sizes.get(axis)
    if example and not is_time(axis) and not axis.endswith("batch"):
        return example, example, example
    _, usual, high = DEFAULT_BATCH if axis.endswith("batch") else DEFAULT_TIME
    usual, high = example or usual, max(high, example or 0)
    valid = [size for size in range(1, high + 1) if all(each.holds({axis: size}) is not False for each in conditions)]
    if not valid:
        raise Error(f"no size of {axis} up to {high} suits the model; give example_inputs or shapes")
    return valid[0], min(valid, key=lambda size: abs(size - usual)), valid[-1]


def _check_conditions(ranges: Mapping[str, Range], conditions: Sequence[Condition]) -> None:
    """TensorRT needs the min, opt and max sizes to work. Runners check the others on each call."""
    for point, condition in itertools.product(range(3), conditions):
        sizes = {axis: ranges[axis][point] for axis in dims.names(condition.left, condition.right)}
        if condition.holds(sizes) is False:
            raise Error(f"the sizes {sizes} do not suit the model, which needs {condition}; give other shapes")
