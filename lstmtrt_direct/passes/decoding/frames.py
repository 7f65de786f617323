"""Finds the sequence that a decoder reads among a model's outputs: its time axis, and the frames that are real."""

import warnings
from typing import NamedTuple

from pydantic import StrictBool

from ..._errors import AssumptionWarning, Error, located
from ...schema import Dim, Value, arrays, ops
from ...schema.base import Frozen
from ...schema.input_limits import input_limits
from ...schema.model import Note
from .joining import Joined


class FrameArguments(Frozen):
    output: int | str
    lengths: StrictBool | int | str | None
    time_major: bool | None


class Frames(NamedTuple):
    values: Value  # (time, batch, features)
    is_real: Value | None  # (time, batch); None if every frame is

    def lengths(self) -> Value:
        time, batch, _ = self.values.shape
        if self.is_real is None:
            return self.values.builder.operand(time).broadcast(batch)
        return self.is_real.reduce("sum", [0])


def frames_of(joined: Joined, arguments: FrameArguments) -> Frames:
    with located("output"):
        values = joined.find(arguments.output)
    if values.kind != "float" or values.rank != 3 or not isinstance(values.shape[2], int):
        raise Error(
            f"output {arguments.output!r} is a {values}, but a decoder reads floats of shape (batch, time, features) "
            "or (time, batch, features), with a fixed last axis; choose another with output=..."
        )
    is_time_major = _is_time_major(joined, values) if arguments.time_major is None else arguments.time_major
    time, batch = values.shape[:2] if is_time_major else values.shape[1::-1]
    with located("lengths"):
        padding = _stated_padding(joined, arguments.lengths, time, batch)
        if padding is None and arguments.lengths is None:
            padding = _guessed_padding(joined, time, batch, is_time_major)
        is_real = None if padding is None else _real_frames(padding, time, batch, is_time_major)
    return Frames(values if is_time_major else values.swap(0, 1), is_real)


def _layers(joined: Joined) -> list[Value]:
    """An output of each recurrent layer and loop, in the order in which they run."""
    found, seen, pending = [], set(), list(joined.outputs)
    while pending:
        if (value := pending.pop()) not in seen and value.node:
            seen.add(value)
            pending += value.inputs
            found += [value] * isinstance(value.node.op, ops.Recurrent | ops.Scan)
    return sorted(found, key=lambda each: each.id)


def _is_time_major(joined: Joined, values: Value) -> bool:
    if not (layers := _layers(joined)):
        return str(values.shape[1]) == "batch"
    for layer in reversed(layers):
        assert layer.node is not None
        batch = layer.node.op.batch_size([each.type for each in layer.inputs])
        if values.shape[:2].count(batch) == 1:
            return values.shape[1] == batch
    _assume(joined, f"the shape {values.shape} does not tell which axis is time", "time_major=False")
    return False


def _stated_padding(joined: Joined, lengths: bool | int | str | None, time: Dim, batch: Dim) -> Value | None:
    """The lengths or the mask, if the user or the model leaves no doubt about them."""
    if lengths is False:
        return None
    if lengths is not None and lengths is not True:
        return joined.find(lengths)
    limits = input_limits(joined.first)
    names = {each.input for each in limits if each.meaning.startswith("lengths") and each.highest == time}
    if len(names) == 1 and (own := joined.find(name := names.pop())).shape == (batch,):
        joined.builder.note("changed", f"the decoder takes its lengths from the input {name!r}, as the model does")
        return own
    return joined.builder.input("lengths", "int32", [batch]) if lengths else None


def _guessed_padding(joined: Joined, time: Dim, batch: Dim, is_time_major: bool) -> Value | None:
    def are_counts(value: Value) -> bool:
        return value.kind == "int" and _may_have_shape(value, batch)

    why = "the model does not record which frames are padding"
    names = [port.name for port, value in zip(joined.first.outputs, joined.outputs) if are_counts(value)]
    if len(names) == 1:
        _assume(joined, why, f"lengths={names[0]!r}")
        return joined.find(names[0])
    padded = [each for each in _layers(joined) if each.node and getattr(each.node.op, "padding", "none") != "none"]
    if padded and padded[-1].inputs[0].shape[:2] == (time, batch):
        _assume(joined, why, "that they are those that its last recurrent layer skips", "lengths=...")
        padding = padded[-1].inputs[1]
        return padding if padding.rank == 1 or is_time_major else padding.swap(0, 1)
    if padded or names or any(map(are_counts, joined.inputs)):
        _assume(joined, why, "lengths=False")
    return None


def _real_frames(padding: Value, time: Dim, batch: Dim, is_time_major: bool) -> Value:
    def with_shape(value: Value, *shape: Dim) -> Value:
        for wanted, found in zip(shape, value.shape):
            value.builder.sizes.same(wanted, found, "the sizes of the decoded output and of its lengths")
        return value

    if padding.shape[1:] == (1,) and time != 1:  # as Keras holds lengths
        padding = padding.squeeze(1)
    if padding.kind != "bool" and _may_have_shape(padding, batch):
        return arrays.sequence_mask(with_shape(padding, batch).cast("int"), time).swap(0, 1)
    if padding.rank == 2:
        masks = [padding, padding.swap(0, 1)] if is_time_major else [padding.swap(0, 1), padding]
        fitting = [mask for mask in masks if mask.shape == (time, batch)]
        if fitting := fitting or [mask for mask in masks if _may_have_shape(mask, time, batch)]:
            return with_shape(fitting[0], time, batch).cast("bool")
    raise Error(f"this is a {padding}; give lengths of shape ({batch},) or a mask of shape ({batch}, {time})")


def _may_have_shape(value: Value, *shape: Dim) -> bool:
    """An input that the model never combines with the others has axes with names of their own."""
    gaps = [value.builder.sizes.example(wanted - found) for wanted, found in zip(shape, value.shape)]
    return value.rank == len(shape) and all(gap in (0, None) for gap in gaps)


def _assume(joined: Joined, why: str, what: str, remedy: str = "") -> None:
    text = f"{why}; assuming {what}. State it with {remedy or what.partition('=')[0] + '=...'}"
    joined.builder.notes.append(Note(kind="assumed", text=text))
    warnings.warn(text, AssumptionWarning, stacklevel=2)
