"""TensorArrays, through which a while loop reads and writes sequences. An array's contents travel with its flow."""

from dataclasses import dataclass

from ...._errors import Unsupported
from ....schema import Dim, Value, compose
from ....schema.arrays import along
from ....schema.matching import uniform
from ..idioms.sequences import counts_up
from ..shapes import known_size, sizes_in
from .table import Call, Result, Special, translates


@dataclass(frozen=True)
class Handle(Special):
    size: Dim | None  # None if the array grows


@dataclass(frozen=True)
class Filling(Handle):
    """The flow of an array that a loop fills, as a step of that loop sees it."""


@dataclass(frozen=True)
class Stacked(Special):
    """The flow of an array that is full."""

    elements: Value

    @property
    def size(self) -> Dim:
        return self.elements.shape[0]


@dataclass(frozen=True)
class Written(Special):
    """The flow of an array after one write."""

    size: Dim | None
    index: Value
    element: Value
    before: Result

    @property
    def keeps_last_only(self) -> bool:
        """With return_sequences=False, Keras has every step overwrite an array of one entry."""
        return self.size == 1 and uniform(self.index) == 0


def contents(flow: Result) -> Value | None:
    """An array as one tensor, with zeros where nothing was written. None if it is empty."""
    writes: dict[Dim | Value, Value] = {}  # by index, the latest first
    size = flow.size if isinstance(flow, Written) else None
    while isinstance(flow, Written):
        index = known_size(flow.index)
        writes.setdefault(flow.index if index is None else index, flow.element)
        flow = flow.before
    whole = flow.elements if isinstance(flow, Stacked) else None
    if not writes:
        return whole
    if whole is None and writes.keys() == set(range(len(writes))):
        written = compose.stack([writes[index] for index in range(len(writes))], 0)
        return compose.pad(written, 0, 0, 0 if size is None else size - len(writes))
    if size is None:
        raise Unsupported("a TensorArray that grows must be written in order")
    for position, element in reversed(writes.items()):
        is_written = along(compose.arange(element.builder, size).equal(position), 0, element.rank + 1)
        whole = compose.where(is_written, element, 0 if whole is None else whole).cast(element.kind)
    return whole


def _versions(name: str) -> list[str]:
    return [f"TensorArray{name}{version}" for version in ("", "V2", "V3")]


@translates(*_versions(""))
def create(call: Call, size: Value) -> list[Result]:
    return [Handle(None if call.attr("dynamic_size", False) else known_size(size)), call.builder.constant(0.0)]


@translates(*_versions("Scatter"), takes_special=True)
def scatter(call: Call, handle: Handle, indices: Value, elements: Value, flow: Result) -> Stacked:
    call.builder.sizes.same(indices.shape[0], elements.shape[0], "the numbers of indices and of elements")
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
    if isinstance(flow, Written) and flow.index is indices:
        return flow.element
    elements = pack(call, handle, flow)
    return elements if _counts_through(indices, elements) else elements.take(indices)


@translates("TensorArrayPack", takes_special=True)
def pack(call: Call, handle: Handle, flow: Result) -> Value:
    first = flow
    while isinstance(first, Written):
        first = first.before
    if isinstance(first, Filling) or (elements := contents(flow)) is None:
        raise Unsupported("a TensorArray is read before it has been filled, or by the loop that fills it")
    return elements


@translates(*_versions("Size"), takes_special=True)
def size(call: Call, handle: Handle, flow: Result) -> Value:
    return call.builder.operand(pack(call, handle, flow).shape[0] if handle.size is None else handle.size)


def _counts_through(indices: Value, elements: Value) -> bool:
    return indices.shape == elements.shape[:1] and counts_up(indices)


# With While ops the arrays are TensorLists, each of which is its own handle and flow.


@translates("TensorListReserve")
def reserve_list(call: Call, element_shape: Value, size: Value) -> Handle:
    return Handle(sizes_in(size, "the length of a TensorList")[0])


@translates("TensorListFromTensor")
def list_from_tensor(call: Call, elements: Value, element_shape: Value) -> Stacked:
    return Stacked(elements)


@translates("TensorListScatterIntoExistingList", takes_special=True)
def scatter_into_list(call: Call, handle: Handle, elements: Value, indices: Value) -> Stacked:
    return scatter(call, handle, indices, elements, elements if isinstance(handle, Handle) else handle)


@translates("TensorListSetItem", takes_special=True)
def set_item(call: Call, handle: Handle, index: Value, element: Value) -> Written:
    grows = call.attr("resize_if_index_out_of_bounds", False)
    return write(call, Handle(None) if grows else handle, index, element, handle)


@translates("TensorListGetItem", "TensorListGather", takes_special=True)
def get_items(call: Call, flow: Result, indices: Value, element_shape: Value) -> Value:
    return read(call, Handle(None), indices, flow)


@translates("TensorListLength", takes_special=True)
def list_length(call: Call, flow: Handle) -> Value:
    return size(call, flow, flow)


@translates("TensorListStack", takes_special=True)
def stack_list(call: Call, flow: Result, element_shape: Value) -> Value:
    return pack(call, Handle(None), flow)
