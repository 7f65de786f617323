"""The ops of tf.contrib.rnn that are a whole cell."""

import numpy as np

from ...._errors import Unsupported
from ....schema import Cell, Value, compose
from ....schema.base import NDArray
from ....schema.cell import reorder_gates
from ..cells.conventions import conventions
from ..pending import BlockLstm, unavailable
from .table import Call, translates


@translates("LSTMBlockCell")
def lstm_block_cell(call: Call, x: Value, c: Value, h: Value, *weights: Value) -> list[Value]:
    new_h, new_c = compose.cell_step(_lstm(call, weights), x, (h, c))
    return _with_gates(call, new_h, new_c)


@translates("BlockLSTM", "BlockLSTMV2")
def block_lstm(call: Call, steps: Value, x: Value, c: Value, h: Value, *weights: Value) -> list[Value]:
    cell = _lstm(call, weights)
    y = compose.recurrent(cell, x, (h, c))[0]  # only to check the shapes
    return _with_gates(call, *call.builder.apply(BlockLstm(types=(y.type, y.type), cell=cell), x, steps, h, c))


@translates("GRUBlockCell")
def gru_block_cell(call: Call, x: Value, h: Value, *weights: Value) -> list[Value]:
    gate_kernel, candidate_kernel, gate_bias, candidate_bias = _arrays(weights)
    kernel = reorder_gates(np.hstack([gate_kernel, candidate_kernel]), "rzn", "zrn")
    hidden = len(candidate_bias)
    cell = Cell(
        kind="gru",
        input_kernel=kernel[:-hidden],
        recurrent_kernel=kernel[-hidden:],
        bias=reorder_gates(np.hstack([gate_bias, candidate_bias]), "rzn", "zrn"),
        conventions=conventions("gru", "rzn"),
    )
    (new_h,) = compose.cell_step(cell, x, (h,))
    return [*[_inner(call, new_h)] * 3, new_h]


def _lstm(call: Call, weights: tuple[Value, ...]) -> Cell:
    is_v2 = call.node.op == "BlockLSTMV2"
    order = "ifgo" if is_v2 else "igfo"
    forget_bias = call.number("forget_bias", 0.0 if is_v2 else 1.0)
    clip = call.number("cell_clip", 0.0 if is_v2 else 3.0)
    kernel, *peepholes, bias = _arrays(weights)
    # The steps of an unrolled cell share their variables, and so one Cell.
    key = (call.node.op, weights[0], weights[-1], *(each.tobytes() for each in peepholes), forget_bias, clip)
    has_peepholes = call.attr("use_peephole", False)
    if (key, has_peepholes) not in call.reading.fused_cells:
        hidden = len(bias) // 4
        kernel = reorder_gates(kernel, order, "ifgo")
        call.reading.fused_cells[key, has_peepholes] = Cell(
            kind="lstm",
            input_kernel=kernel[:-hidden],
            recurrent_kernel=kernel[-hidden:],
            bias=reorder_gates(bias, order, "ifgo") + np.repeat([0, forget_bias, 0, 0], hidden),
            peepholes=np.stack(peepholes) if has_peepholes else None,
            cell_clip=clip if clip > 0 else None,
            conventions=conventions("lstm", order, forget_bias),
        )
    return call.reading.fused_cells[key, has_peepholes]


def _arrays(weights: tuple[Value, ...]) -> list[NDArray]:
    arrays = [value.array for value in weights if value.array is not None]
    if len(arrays) < len(weights):
        raise Unsupported("the weights of a cell must be constants or variables")
    return arrays


def _with_gates(call: Call, h: Value, c: Value) -> list[Value]:
    """The op's outputs are i, c, f, o, the candidate, tanh(c) and h."""
    inner = _inner(call, h)
    return [inner, c, inner, inner, inner, inner, h]


def _inner(call: Call, like: Value) -> Value:
    return unavailable(call.builder, "float", like.shape, f"the gates of {call.node.op} are not available as tensors")
