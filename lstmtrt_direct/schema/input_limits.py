"""Finds the inputs that hold token ids or lengths, and the values that they may take."""

from . import Dim, Model, ops
from .base import Frozen


class InputLimit(Frozen):
    """Every entry of an input lies in 0..highest."""

    input: str
    highest: Dim
    meaning: str


def input_limits(model: Model) -> tuple[InputLimit, ...]:
    types = model.types()
    holds_entries_of = {port.value: port.name for port in model.inputs}
    limits: list[InputLimit] = []
    for node in model.graph.nodes:
        op = node.op
        keeps_entries = isinstance(op, ops.Reshape | ops.Transpose | ops.Broadcast) or (
            isinstance(op, ops.Cast) and op.kind != "bool"
        )
        if keeps_entries and node.inputs[0] in holds_entries_of:
            holds_entries_of[node.outputs[0]] = holds_entries_of[node.inputs[0]]
        if len(node.inputs) < 2 or (name := holds_entries_of.get(node.inputs[1])) is None:
            continue
        shape = types[node.inputs[0]].shape
        if isinstance(op, ops.Gather | ops.GatherAlong):
            limits.append(InputLimit(input=name, highest=shape[op.axis] - 1, meaning=f"ids for {node.place}"))
        elif isinstance(op, ops.Recurrent) and op.padding == "lengths":
            limits.append(InputLimit(input=name, highest=shape[0], meaning=f"lengths for {node.place}"))
    return tuple({(limit.input, limit.highest): limit for limit in limits}.values())
