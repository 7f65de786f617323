"""What a user may state about a graph."""

from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from ..._errors import Error
from ...schema import Model, ops
from ..request import Facts

DECODING_FACTS = ("start_token", "end_token", "max_length", "beam_width", "length_penalty")


class GraphFacts(Facts):
    feeds: dict[str, Any] | None = None
    dropout: bool = True
    # A graph records these, so they are only checked.
    forget_bias: float | None = None
    cell_clip: float | None = None
    proj_clip: float | None = None
    time_major: bool | None = None
    # A training graph does not record these. An inference graph does, and they are checked.
    start_token: NonNegativeInt | None = None
    end_token: NonNegativeInt | None = None
    max_length: PositiveInt | None = None
    beam_width: NonNegativeInt | None = None  # 0 is a greedy search, as in the NMT tutorial
    length_penalty: float | None = None

    def confirm(self, name: str, found: float | None, place: str) -> None:
        stated = getattr(self, name)
        if stated is not None and abs(stated - (found or 0)) > 1e-6 * abs(stated):
            raise Error(
                f"the fact {name}={stated} contradicts the graph, where {place} has "
                f"{'none' if found is None else found}; "
                "leave the fact out, since the graph records it"
            )


def check_facts(facts: GraphFacts, model: Model) -> None:
    nodes = list(model.graph.walk())
    for node in nodes:
        if isinstance(node.op, ops.Recurrent | ops.CellStep) and (cell := node.op.cell).kind == "lstm":
            facts.confirm("forget_bias", cell.conventions.forget_bias, node.place)
            facts.confirm("cell_clip", cell.cell_clip, node.place)
            facts.confirm("proj_clip", cell.projection_clip, node.place)
    if not any(isinstance(node.op, ops.Recurrent | ops.CellStep) and node.op.cell.kind == "lstm" for node in nodes):
        for name in ("forget_bias", "cell_clip", "proj_clip"):
            facts.confirm(name, None, "no cell is an LSTM, and so the model")
    if not any(isinstance(node.op, ops.Decode) for node in nodes):
        for name in DECODING_FACTS:
            if getattr(facts, name) is not None:
                raise Error(f"the fact {name} is for a tf.contrib.seq2seq decoder, but no output depends on one")
    if facts.time_major is not None and (is_time_major := _is_time_major(model)) is not None:
        facts.confirm("time_major", is_time_major, "the input of the first recurrent layer")


def _is_time_major(model: Model) -> bool | None:
    """None if the first layer's input cannot be traced to the first two axes of an input."""
    types = model.types()
    makers = {value: node for node in model.graph.nodes for value in node.outputs}
    layer = next((node for node in model.graph.nodes if isinstance(node.op, ops.Recurrent)), None)
    if layer is None:
        return None
    value, axis = layer.inputs[0], 0
    while node := makers.get(value):
        if not isinstance(op := node.op, ops.PlainOp):
            return None
        inputs = [types[each] for each in node.inputs]
        sources = [
            (source, each)
            for position, source in enumerate(node.inputs)
            for each in range(inputs[position].rank)
            if op.follow(inputs, position, each) == axis
            and not isinstance(getattr(makers.get(source), "op", None), ops.Constant)
        ]
        if not sources:
            return None
        value, axis = sources[0]
    return {0: True, 1: False}.get(axis)
