"""Recurrent layers, single cells and packed sequences."""

from collections.abc import Sequence
from typing import Any

from ...._errors import Error, Unsupported
from ....schema import Cell, Dim, Value, compose, dims, ops
from ....schema.matching import uniform, unless_zero
from ..cells import KINDS, Mode, make_cell, run_stack
from ..context import Context
from ..table import Group, Values
from ..tensor import Memory, Packing, TracedTensor
from .activations import TRAINING_ADVICE
from .indexing import take
from .layout import flip, unflipped

op = Group("Recurrent layers")


def _cell(cx: Context, mode: Mode, *weights: Value | None) -> Cell:
    """The same weights give the same Cell, by which the steps of a loop are known to belong together."""
    key = (mode, *weights)
    if key not in cx.cells:
        cx.cells[key] = make_cell(mode, *(each if each is None else cx.weights(each, "weights") for each in weights))  # type: ignore[arg-type]
    return cx.cells[key]


def _layers(cx: Context, mode: Mode, params: Values, biases: bool, count: int, directions: int) -> list[list[Cell]]:
    share = len(params) // (count * directions)
    groups = [params[start : start + share] for start in range(0, len(params), share)]
    cells = [_cell(cx, mode, *(each if biases else (*each[:2], None, None, *each[2:]))) for each in groups]
    return [cells[start : start + directions] for start in range(0, len(cells), directions)]


def _initial_state(cx: Context, hx: Any, layers: Sequence[Sequence[Cell]], batch: Dim) -> list[Value]:
    """Nothing, if it is zero."""
    state = [cx.value(each) for each in (hx if isinstance(hx, Sequence) else [hx])]
    for name, value, width in zip("hc", state, layers[0][0].state_sizes):
        wanted = (sum(map(len, layers)), batch, width)
        if value.rank != 3:
            raise Error(f"the initial state {name} has shape {value.shape}; expected {wanted}")
        for want, have in zip(wanted, value.shape):
            cx.sizes.same(want, have, f"the shape of the initial state {name}, {value.shape}, and {wanted}")
    return list(unless_zero(state))


def _padded_stack(cx: Context, layers: list[list[Cell]], x: Value, hx: Any, batch_first: bool) -> tuple[Value, ...]:
    if x.rank != 3:
        raise Error(f"a recurrent layer needs a sequence with 3 axes; got shape {x.shape}")
    x = x.swap(0, 1) if batch_first else x
    state = _initial_state(cx, hx, layers, x.shape[1])
    source = unflipped(x, 0)
    y, *finals = run_stack(layers, x if source is None else source, state, mirrored=source is not None)
    if source is not None:
        cx.builder.note("changed", cx.placed("Its input is flipped in time, so it runs as a backward layer."))
        y = flip(cx, y, (0,))
    return y.swap(0, 1) if batch_first else y, *finals


def _packed_stack(
    cx: Context, layers: list[list[Cell]], data: TracedTensor, hx: Any
) -> tuple[TracedTensor | Value, ...]:
    packing, x = _unpacked(cx, data)
    state, order = _initial_state(cx, hx, layers, packing.batch), packing.order
    if order is not None:
        state = [take(cx, each, cx.inverses[order], 1) for each in state]
    y, *finals = run_stack(layers, x, state, lengths=packing.lengths)
    return _rows(y, data.dtype, packing), *(each if order is None else each.take(order, 1) for each in finals)


def _register(mode: Mode) -> None:
    @op(mode)
    def layer(cx: Context, x: TracedTensor, *args: Any) -> tuple[TracedTensor | Value, ...]:
        packed = not isinstance(args[2], bool | int)  # then batch_sizes comes second, and there is no batch_first
        hx, params, biases, count, dropout, train, bidirectional = args[1:] if packed else args[:-1]
        if train and dropout and count > 1:
            raise Unsupported(f"its dropout is random: {TRAINING_ADVICE}")
        layers = _layers(cx, mode, tuple(map(cx.value, params)), biases, count, 1 + bidirectional)
        return _packed_stack(cx, layers, x, hx) if packed else _padded_stack(cx, layers, cx.value(x), hx, args[-1])

    @op(f"{mode}_cell")
    def step(
        cx: Context,
        x: Value,
        hx: Values,
        w_ih: Value,
        w_hh: Value,
        b_ih: Value | None = None,
        b_hh: Value | None = None,
    ) -> Value | tuple[Value, ...]:
        state = compose.cell_step(_cell(cx, mode, w_ih, w_hh, b_ih, b_hh), x, hx)
        return state if mode == "lstm" else state[0]


for _mode in KINDS:
    _register(_mode)


def _rows(x: Value, dtype: str, packing: Packing) -> TracedTensor:
    return TracedTensor(Memory(x.reshape(packing.time * packing.batch, *x.shape[2:])), dtype, rows_of=packing)


def _unpacked(cx: Context, data: TracedTensor) -> tuple[Packing, Value]:
    packing, rows = data.rows_of, cx.value(data)
    if packing is None:
        raise Unsupported("the packed sequence must come from pack_padded_sequence, called inside the model")
    shape = tuple(map(cx.sizes.resolve, (packing.time, packing.batch, *rows.shape[1:])))
    just_packed = rows.node and isinstance(rows.node.op, ops.Reshape) and rows.inputs[0].shape == shape
    return packing, rows.inputs[0] if just_packed else rows.reshape(*shape)


@op("_pack_padded_sequence")
def pack_padded_sequence(
    cx: Context, padded: TracedTensor, lengths: Value, batch_first: bool
) -> tuple[TracedTensor, Value]:
    x, batch_axis = cx.value(padded), 0 if batch_first else 1
    lengths, order = cx.unsorted(lengths.cast("int"))
    if order is not None:
        x = take(cx, x, cx.inverses[order], batch_axis)
    x = x.swap(0, 1) if batch_first else x
    if lengths.rank != 1:
        raise Error(f"the lengths have shape {lengths.shape}; give one length for each sequence")
    batch = cx.sizes.same(x.shape[1], lengths.shape[0], "the batch and the number of lengths")
    packing = Packing(x.shape[0], batch, lengths, order)
    batch_sizes = (compose.arange(cx.builder, _max_length(cx, packing)).unsqueeze(1) < lengths).reduce("sum", [1])
    cx.batch_sizes[batch_sizes] = batch
    return _rows(x, padded.dtype, packing), batch_sizes


def _max_length(cx: Context, packing: Packing) -> Dim:
    if packing.lengths.array is not None:
        return int(packing.lengths.array.max())
    axis = cx.ragged_axis(packing.lengths)
    if axis.bound is None:
        axis.bound = packing.time
        if (example := cx.sizes.example(packing.time)) is not None:
            cx.sizes.examples[axis.name] = example
    return cx.sizes.resolve(dims.symbol(axis.name))


@op("_pad_packed_sequence")
def pad_packed_sequence(
    cx: Context,
    data: TracedTensor,
    batch_sizes: TracedTensor,
    batch_first: bool,
    padding_value: Value,
    total_length: Dim,
) -> tuple[Value, Value]:
    packing, y = _unpacked(cx, data)
    lengths, time, longest = packing.lengths, y.shape[0], _max_length(cx, packing)
    total = total_length if cx.decide(total_length, ">=", 1, "it is the total_length") else longest
    if total == longest or not cx.decide(total, ">=", time, "it is the total_length"):
        y = y.narrow(0, 0, total)
    else:
        y = compose.pad(y, 0, 0, total - time)
    if not (uniform(padding_value) == 0 and _zero_where_padded(y, lengths)):
        real = compose.arange(cx.builder, total).unsqueeze(1) < lengths
        y = compose.where(real.reshape(*real.shape, *[1] * (y.rank - 2)), y, padding_value.cast(y.kind))
    y = y.swap(0, 1) if batch_first else y
    if packing.order is None:
        return y, lengths
    return y.take(packing.order, 0 if batch_first else 1), lengths.take(packing.order)


def _zero_where_padded(y: Value, lengths: Value) -> bool:
    made_by = y.node.op if y.node else None
    if isinstance(made_by, ops.Recurrent):
        return made_by.padding == "lengths" and y.inputs[1] is lengths
    keeps_steps = (isinstance(made_by, ops.Concat) and made_by.axis == 2) or (
        isinstance(made_by, ops.Slice) and (made_by.start, made_by.step) == (0, 1)
    )
    return keeps_steps and all(_zero_where_padded(each, lengths) for each in y.inputs)
