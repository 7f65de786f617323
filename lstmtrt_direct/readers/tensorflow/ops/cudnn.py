"""The ops of tf.contrib.cudnn_rnn, each of which is a whole stack of layers."""

from collections.abc import Iterator

import numpy as np

from ...._errors import Error, Unsupported
from ....schema import Cell, Value, compose, dims
from ....schema.activation import RELU, TANH
from ....schema.base import NDArray
from ....schema.cell import GATES, CellKind, reorder_gates
from ....schema.matching import unless_zero
from ..cells.conventions import conventions
from ..pending import unavailable
from .table import Call, translates

# The kind of cell of each rnn_mode, and cuDNN's order of its gates.
_MODES: dict[str, tuple[CellKind, str]] = {
    "lstm": ("lstm", "ifgo"), "gru": ("gru", "rzn"), "rnn_tanh": ("rnn", "h"), "rnn_relu": ("rnn", "h"),
}  # fmt: skip


@translates("CudnnRNNCanonicalToParams", "CudnnRNNCanonicalToParamsV2")
def canonical_to_params(call: Call, layers: Value, units: Value, width: Value, *parts: Value) -> Value:
    """cuDNN's buffer holds the matrices of all layers, and then their biases."""
    return compose.concat([part.reshape(-1) for part in parts], 0)


@translates("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3")
def cudnn_rnn(call: Call, x: Value, h: Value, c: Value, buffer: Value, lengths: Value | None = None) -> list[Value]:
    is_lstm, is_time_major = call.attr("rnn_mode", "lstm") == "lstm", call.attr("time_major", True)
    directions = 2 if call.attr("direction", "unidirectional") == "bidirectional" else 1
    states = [h, c] if is_lstm else [h]
    if not is_time_major:
        x, *states = (each.swap(0, 1) for each in (x, *states))
    if buffer.array is None:
        raise Unsupported("the weights of a cell must be constants or variables")
    width = call.builder.sizes.fix(x.shape[2], "it is the width of a cuDNN layer's input")
    hidden = dims.fixed(h.shape[2])
    _check_options(call, width, hidden)
    cells = list(_cells(call, buffer.array.ravel(), width, hidden, directions))
    call.builder.sizes.same(len(cells), states[0].shape[0], "the layers of the weights and of the initial state")
    finals = []
    for first in range(0, len(cells), directions):
        runs = [
            compose.recurrent(
                cells[index],
                x,
                unless_zero([state.index(0, index) for state in states]),
                reverse=index > first,
                lengths=lengths,
            )
            for index in range(first, first + directions)
        ]
        x = compose.concat([run[0] for run in runs], 2)
        finals += [run[1:] for run in runs]
    results = [x, *(compose.stack(parts, 0) for parts in zip(*finals))]
    absent = unavailable(call.builder, "float", (), f"this output of {call.node.op} is for cuDNN's own use")
    return [*(each if is_time_major else each.swap(0, 1) for each in results), absent]


def _check_options(call: Call, width: int, hidden: int) -> None:
    mode = call.attr("input_mode", "linear_input")
    if mode == "skip_input" or (mode == "auto_select" and width == hidden):
        raise Unsupported(f"input_mode={mode!r}, in which the first layer has no input weights, is not translated")
    if call.attr("num_proj", 0):
        raise Unsupported("a cuDNN layer with num_proj is not translated")
    if (rate := call.number("dropout", 0.0)) and call.attr("is_training", True):
        if call.reading.facts.dropout is not False:
            raise Unsupported(f"it was built for training, with a dropout of {rate}; turn that off with dropout=False")
        call.builder.note("changed", f"the dropout of {call.node.name} was turned off")


def _cells(call: Call, buffer: NDArray, width: int, hidden: int, directions: int) -> Iterator[Cell]:
    mode = call.attr("rnn_mode", "lstm")
    kind, order = _MODES[mode]
    rows = len(order) * hidden
    first, later = (directions * rows * (size + hidden + 2) for size in (width, directions * hidden))
    if buffer.size < first or (buffer.size - first) % later:
        raise Error(f"{buffer.size} weights do not fit {mode} layers of {hidden} units on inputs of width {width}")
    widths = [width] * directions + [directions * hidden] * (directions * (buffer.size - first) // later)
    sizes = [rows * size for each in widths for size in (each, hidden)]
    *matrices, biases = np.split(buffer, np.cumsum(sizes))

    def ours(array: NDArray) -> NDArray:
        return reorder_gates(array, order, GATES[kind])

    for index, pair in enumerate(biases.reshape(-1, 2, rows)):
        bias, second = ours(pair)
        folded = np.concatenate([second[:-hidden], np.zeros(hidden, second.dtype)]) if kind == "gru" else second
        yield Cell(
            kind=kind,
            input_kernel=ours(matrices[2 * index].reshape(rows, -1).T),
            recurrent_kernel=ours(matrices[2 * index + 1].reshape(rows, -1).T),
            bias=bias + folded,
            reset_bias=second[-hidden:] if kind == "gru" else None,
            activation=RELU if mode == "rnn_relu" else TANH,
            conventions=conventions(kind, order),
        )
