"""What a user may state about a graph."""

from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from ..._errors import Error
from ...schema import Model, ops
from ..request import Facts

DECODING_FACTS = ("start_token", "end_token", "max_length", "beam_width", "length_penalty", "bucket")


class GraphFacts(Facts):
    signature: str | None = None  # of a SavedModel that has several
    feeds: dict[str, Any] | None = None
    dropout: bool | None = None  # left out, it is off in a training graph
    moving_averages: bool | None = None  # whether batch normalisation that was saved in training mode uses them
    stateful: bool | None = None  # whether each call also runs the ops that store state, where no output waits for them
    zero_state: bool = False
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
    bucket: NonNegativeInt | None = None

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
    cells = [(node.place, node.op.cell) for node in nodes if isinstance(node.op, ops.Recurrent | ops.CellStep)]
    lstms: list[tuple[str, tuple[float | None, ...]]] = [
        (place, (cell.conventions.forget_bias, cell.cell_clip, cell.projection_clip))
        for place, cell in cells
        if cell.kind == "lstm"
    ]
    for place, settings in lstms or [("the model, with no LSTM,", (None, None, None))]:
        for name, found in zip(("forget_bias", "cell_clip", "proj_clip"), settings):
            facts.confirm(name, found, place)
    if not any(isinstance(node.op, ops.Decode) for node in nodes):
        has_open_loop = any(isinstance(node.op, ops.Scan) and node.op.stops for node in nodes)
        for name in DECODING_FACTS:
            if getattr(facts, name) is not None and not (name == "max_length" and has_open_loop):
                raise Error(f"the fact {name} is for a tf.contrib.seq2seq decoder, but no output depends on one")
    if facts.time_major is not None and (is_time_major := _is_time_major(model)) is not None:
        facts.confirm("time_major", is_time_major, "the input of the first recurrent layer")


def _is_time_major(model: Model) -> bool | None:
    """None if the first layer's input cannot be traced to the first two axes of an input."""
    types = model.types()
    makers = {value: node for node in model.graph.nodes for value in node.outputs}
    constants = {value for value, node in makers.items() if isinstance(node.op, ops.Constant)}
    layer = next((node for node in model.graph.nodes if isinstance(node.op, ops.Recurrent)), None)
    if layer is None:
        return None
    value, axis = layer.inputs[0], 0
    while (node := makers.get(value)) and isinstance(op := node.op, ops.PlainOp):
        inputs = [types[each] for each in node.inputs]
        sources = [
            (source, each)
            for position, source in enumerate(node.inputs)
            if source not in constants
            for each in range(inputs[position].rank)
            if op.follow(inputs, position, each) == axis
        ]
        if not sources:
            break
        value, axis = sources[0]
    return None if value in makers else {0: True, 1: False}.get(axis)
