"""How TensorFlow 1 handles sequence lengths and backward passes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....schema import Value, compose, dims, ops
from ....schema.matching import behind, is_op, op_of, operands, port_of, uniform, unless_zero
from ..pending import DECODED_STEPS, BlockLstm, GatherNd, Reverse
from ..shapes import known_size


class Reversal(NamedTuple):
    """A tensor is `source`, reversed along `axis`: whole, or each row within its length."""

    source: Value
    axis: int
    batch_axis: int | None
    lengths: Value | None

    def is_of_time(self, lengths: Value | None) -> bool:
        """Whether a time-major sequence is reversed within these lengths."""
        return self.axis == 0 and self.lengths is lengths and self.batch_axis in (None, 1)


def reversal(value: Value) -> Reversal | None:
    order = op.order if isinstance(op := op_of(value), ops.Transpose) else None
    inner = value.inputs[0] if order else value
    if not isinstance(reverse := op_of(inner), Reverse):
        return None
    order = order or tuple(range(value.rank))
    source, *lengths = inner.inputs
    batch_axis = None if reverse.batch_axis is None else order.index(reverse.batch_axis)
    return Reversal(source.transpose(*order), order.index(reverse.axis), batch_axis, next(iter(lengths), None))


def reversed_in_time(y: Value, lengths: Value | None) -> Value:
    op = Reverse(types=(y.type,), axis=0, batch_axis=None if lengths is None else 1)
    return y.builder.apply(op, y, *([] if lengths is None else [lengths]))[0]


def reversed_twice(value: Value) -> Value | None:
    outer = reversal(value) if isinstance(op_of(value), Reverse) else None
    inner = outer and reversal(outer.source)
    return inner.source if outer and inner and outer[1:] == inner[1:] else None


def length_select(value: Value) -> Value | None:
    """static_rnn skips its row-by-row choice at steps before the shortest length, and from the longest on."""
    if not isinstance(op_of(value), ops.Select):
        return None
    condition, yes, no = value.inputs
    for step, bound in operands(condition, "less"):
        for extreme, rows, shortcut, position in (("min", no, yes, 1), ("max", yes, no, 2)):
            lengths = extreme_of(bound, extreme)
            if lengths is None or not isinstance(op_of(rows), ops.Select) or rows.inputs[position] is not shortcut:
                continue
            for own_step, own_lengths in operands(behind(rows.inputs[0], ops.Reshape), "less"):
                if own_lengths is lengths and uniform(step) is not None and uniform(own_step) == uniform(step):
                    return rows
    return None


def extreme_of(value: Value, function: str) -> Value | None:
    """The vector of which this scalar is the "min" or the "max"."""
    reduced = behind(value, ops.Reshape)
    is_reduction = isinstance(op_of(reduced), ops.Reduce) and is_op(reduced, function)
    return reduced.inputs[0] if is_reduction and reduced.inputs[0].rank == 1 else None


def unflattened(value: Value) -> Value | None:
    """A softmax or a product on a decoder's flattened output, which would hide that it treats each step alone."""
    rows = value.inputs[0] if isinstance(op_of(value), ops.Reshape) else value
    op = op_of(rows)
    if rows is value or rows.rank != 2 or not isinstance(op, ops.MatMul | ops.Softmax):
        return None
    x = behind(rows.inputs[0], ops.Reshape)
    if value.shape != (*x.shape[:-1], rows.shape[1]) or x.shape[-1:] != rows.inputs[0].shape[1:]:
        return None
    if isinstance(op, ops.Softmax):
        return x.softmax(log=op.log) if op.axis == 1 else None
    return x @ rows.inputs[1] if any(name.startswith(DECODED_STEPS) for name in dims.names(*x.shape)) else None


def counts_up(value: Value) -> bool:
    """Whether a vector is 0, 1, 2, ..."""
    array = value.array
    return isinstance(op_of(value), ops.Range) or (
        array is not None and np.array_equal(array.ravel(), range(array.size))
    )


def whole_block(value: Value) -> Value | None:
    """The outputs of a BlockLSTM op that runs for every step."""
    run = _run(value, None) if isinstance(op_of(value), BlockLstm) and port_of(value) == 0 else None
    return None if run is None else run[0]


def masked_block(value: Value) -> Value | None:
    """LSTMBlockFusedCell multiplies its outputs by the mask of the lengths."""
    for block, mask in operands(value, "mul"):
        if not isinstance(op_of(block), BlockLstm) or port_of(block) != 0 or block.shape != value.shape:
            continue
        column = behind(mask, ops.Broadcast)
        swapped = behind(column, ops.Reshape)
        if column.shape != (*block.shape[:2], 1) or op_of(swapped) != ops.Transpose(order=(1, 0)):
            continue
        for time, lengths in operands(behind(swapped.inputs[0], ops.Cast), "less"):
            if counts_up(time) and lengths.shape[1:] == (1,) and (run := _run(block, behind(lengths, ops.Reshape))):
                return run[0]
    return None


def last_of_block(value: Value) -> Value | None:
    """Without lengths, its final state is the last of its states."""
    last = behind(value, ops.Reshape)
    op = op_of(last)
    if not isinstance(op, ops.Slice) or not isinstance(op_of(block := last.inputs[0]), BlockLstm):
        return None
    run = _run(block, None) if (op.axis, op.start, op.size) == (0, block.shape[0] - 1, 1) else None
    return None if run is None else run[1 + port_of(block)].reshape(*value.shape)


def block_state_at_lengths(value: Value) -> Value | None:
    """With lengths, its final c is concat([c0], states)[length, row]."""
    if not isinstance(op_of(value), GatherNd | ops.Gather):
        return None
    table = behind(value.inputs[0], ops.Reshape)
    if op_of(table) != ops.Concat(axis=0) or len(table.inputs) != 2:
        return None
    initial, block = table.inputs
    if not isinstance(op_of(block), BlockLstm) or not _same_entries(initial, block.inputs[2 + port_of(block)]):
        return None
    lengths = _step_of_each_row(value, table) if value.shape == block.shape[1:] else None
    run = None if lengths is None else _run(block, lengths)
    return None if run is None else run[1 + port_of(block)]


def _step_of_each_row(gathered: Value, sequence: Value) -> Value | None:
    """n, if the value is sequence[n[row], row] for each row."""
    table, indices = gathered.inputs
    if isinstance(op_of(gathered), GatherNd):
        if table is not sequence or op_of(indices) != ops.Concat(axis=1) or len(indices.inputs) != 2:
            return None
        steps, rows = (behind(part, ops.Reshape) for part in indices.inputs)
        return steps if counts_up(rows) else None
    # Early releases flatten the sequence, and gather at n * batch + row.
    for offsets, rows in operands(indices, "add") if op_of(gathered) == ops.Gather(axis=0) else ():
        for steps, batch in operands(offsets, "mul"):
            if counts_up(rows) and rows.shape == steps.shape and known_size(batch) == sequence.shape[1]:
                return steps
    return None


def _same_entries(a: Value, b: Value) -> bool:
    if a.array is not None and b.array is not None:
        return np.array_equal(a.array.ravel(), b.array.ravel())
    return behind(a, ops.Reshape) is behind(b, ops.Reshape)


def _run(block: Value, lengths: Value | None) -> Sequence[Value] | None:
    """y, h and c of a BlockLSTM op, if it runs for at least these lengths."""
    x, steps, *state = block.inputs
    op = op_of(block)
    is_whole = known_size(steps) == x.shape[0]
    if not isinstance(op, BlockLstm) or not (is_whole or (lengths is not None and extreme_of(steps, "max") is lengths)):
        return None
    if lengths not in op.runs:
        backward = found if (found := reversal(x)) and found.is_of_time(lengths) else None
        y, h, c = compose.recurrent(
            op.cell, backward.source if backward else x, unless_zero(state), reverse=bool(backward), lengths=lengths
        )
        op.runs[lengths] = (reversed_in_time(y, lengths) if backward else y, h, c)
    return tuple(op.runs[lengths])
