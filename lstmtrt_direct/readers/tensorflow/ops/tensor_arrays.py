"""TensorArrays, through which a while loop reads and writes sequences. An array's contents travel with its flow."""

from dataclasses import dataclass

from ...._errors import Unsupported
from ....schema import Dim, Value
from ..idioms.sequences import counts_up
from ..shapes import known_size
from .table import Call, Result, Special, translates


@dataclass(frozen=True)
class Handle(Special):
    size: Dim | None  # None if the array grows


@dataclass(frozen=True)
class Stacked(Special):
    """The flow of an array that is full."""

    elements: Value


@dataclass(frozen=True)
class Written(Special):
    """The flow of an array after one write."""

    size: Dim | None
    index: Value
    element: Value
    before: Result


def _versions(name: str) -> list[str]:
    return [f"TensorArray{name}{version}" for version in ("", "V2", "V3")]


@translates(*_versions(""))
def create(call: Call, size: Value) -> list[Result]:
    return [Handle(None if call.attr("dynamic_size", False) else known_size(size)), call.builder.constant(0.0)]


@translates(*_versions("Scatter"), takes_special=True)
def scatter(call: Call, handle: Handle, indices: Value, elements: Value, flow: Result) -> Stacked:
    if not _counts_through(indices, elements):
        raise Unsupported("a TensorArray must be filled all at once and in order")
    return unpack(call, handle, elements, flow)


@translates("TensorArrayUnpack", takes_special=True)
def unpack(call: Call, handle: Handle, elements: Value, flow: Result) -> Stacked:
    if not isinstance(flow, Value) or not isinstance(elements, Value):
        raise Unsupported("a TensorArray must be filled all at once")
    return Stacked(elements)


@translates(*_versions("Write"), takes_special=True)
def write(call: Call, handle: Handle, index: Value, element: Value, flow: Result) -> Written:
    if isinstance(element, Special):
        raise Unsupported(element.refusal(call))
    return Written(handle.size, index, element, flow)


@translates(*_versions("Read"), *_versions("Gather"), takes_special=True)
def read(call: Call, handle: Handle, indices: Value, flow: Result) -> Value:
    elements = pack(call, handle, flow)
    return elements if _counts_through(indices, elements) else elements.take(indices)


@translates("TensorArrayPack", takes_special=True)
def pack(call: Call, handle: Handle, flow: Result) -> Value:
    if not isinstance(flow, Stacked):
        raise Unsupported("a TensorArray is read before it has been filled")
    return flow.elements


@translates(*_versions("Size"), takes_special=True)
def size(call: Call, handle: Handle, flow: Result) -> Value:
    return call.builder.operand(pack(call, handle, flow).shape[0])


def _counts_through(indices: Value, elements: Value) -> bool:
    return indices.shape == elements.shape[:1] and counts_up(indices)
