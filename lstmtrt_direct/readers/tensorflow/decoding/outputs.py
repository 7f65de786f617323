"""The outputs of a decoder: which tensors they are, and what may be done with their padded time axis."""

from collections.abc import Sequence

from ...._errors import Unsupported
from ....passes.axes import followed
from ....schema import Value, dims
from ....schema.base import size_names
from ....schema.matching import ancestry, op_of
from ..declared import type_name
from ..graph import TensorRef, TfGraph
from ..pending import Padded, Unavailable
from ..reading import Reading
from .layout import Decoder, Kind, collected

_PADDED = "looks along a decoder's time axis, which an engine pads; make the decoder's own output the model's"


def named_outputs(graph: TfGraph, decoder: Decoder) -> dict[str, TensorRef]:
    """An inference decoder's ids, lengths, and logits or scores, as dynamic_decode returns them."""
    variables = decoder.frame.variables
    stacks = [stacked for variable in variables if (stacked := collected(graph, variable))]
    floats = [each for each in stacks if "float" in (type_name(graph, each) or "")]
    exits = [TensorRef(name) for variable in variables for name in variable.exits]
    if decoder.kind is Kind.BEAM:
        trees = [
            TensorRef(node.name) for each in stacks for node in graph.consumers[each.node] if node.op == "GatherTree"
        ]
        lengths = [each for each in exits if any(node.op == "Max" for node in graph.consumers[each.node])]
        found = {"ids": trees, "lengths": lengths, "scores": floats}
    else:
        last = [TensorRef(name) for name in variables[-1].exits if type_name(graph, TensorRef(name)) == "int32"]
        found = {"ids": [each for each in stacks if each not in floats], "lengths": last, "logits": floats}
    return {name: _as_returned(graph, tensors[0]) for name, tensors in found.items() if tensors}


def _as_returned(graph: TfGraph, tensor: TensorRef) -> TensorRef:
    return next((TensorRef(node.name) for node in graph.consumers[tensor.node] if node.op == "Transpose"), tensor)


def settle_padding(reading: Reading, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
    """Give each decoder's time axis its padded length, having checked that only per-step ops see it."""
    values, sizes = [*ancestry(outputs), *reading.in_loops] if reading.padded else [], reading.builder.sizes
    for steps, length in reading.padded.items():
        if sizes.resolve(steps) != steps or any(steps in value.shape for value in inputs):
            raise Unsupported(f"an op ties the length of a decoder's output to another size, and so {_PADDED}")
        for value in values:
            if value.node and not isinstance(op_of(value), Padded | Unavailable) and not _is_per_step(value, steps):
                raise Unsupported(f"{value.node.place}: {type(value.node.op).__name__} {_PADDED}")
        sizes.define(str(steps), length, "the steps of a decoder")


def _is_per_step(value: Value, steps: dims.Dim) -> bool:
    assert value.node is not None
    axes = {each.id: each.shape.index(steps) for each in value.inputs if steps in each.shape}
    if not axes and not dims.names(steps) & size_names(value.node.op):
        return True
    if value.shape.count(steps) != 1:
        return False
    types = {each.id: each.type for each in value.inputs}
    return not axes or followed(value.node, types, axes) == value.shape.index(steps)
