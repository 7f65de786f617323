"""The cell equations, in float64."""

from collections.abc import Sequence

import numpy as np

from ..schema import Cell, ops
from ..schema.base import NDArray

State = tuple[NDArray, ...]


def run_recurrent(op: ops.Recurrent, inputs: Sequence[NDArray]) -> tuple[NDArray, ...]:
    x, padding, state = op.unpack(inputs)
    time, batch, _ = x.shape
    state = state or tuple(np.zeros((batch, width)) for width in op.cell.state_sizes)
    if padding is None:
        real = np.ones((time, batch), dtype=bool)
    else:
        real = np.arange(time)[:, None] < padding if op.padding == "lengths" else padding
    cell = widened(op.cell)
    y = np.zeros((time, batch, cell.output_size))
    previous = np.zeros_like(y[0])
    for t in reversed(range(time)) if op.reverse else range(time):
        is_real = real[t, :, None]
        new_state = step(cell, x[t], state)
        state = tuple(np.where(is_real, new, old) for new, old in zip(new_state, state))
        y[t] = previous = np.where(is_real, new_state[0], previous if op.padded_output == "previous" else 0)
    return y, *state


def widened(cell: Cell) -> Cell:
    """Converts the kernels once, which NumPy would otherwise do at every step."""
    return cell.model_copy(
        update={name: getattr(cell, name).astype(np.float64) for name in ("input_kernel", "recurrent_kernel")}
    )


def step(cell: Cell, x: NDArray, state: State) -> State:
    if cell.kind == "lstm":
        return _lstm(cell, x, *state)
    if cell.kind == "gru":
        return (_gru(cell, x, *state),)
    return (cell.activation(x @ cell.input_kernel + state[0] @ cell.recurrent_kernel + cell.bias),)


def _lstm(cell: Cell, x: NDArray, h: NDArray, c: NDArray) -> State:
    gate, squash, norm = cell.gate_activation, cell.activation, cell.norm
    sums = x @ cell.input_kernel + h @ cell.recurrent_kernel
    if norm:
        sums = np.hstack([_normalized(part, norm.epsilon) for part in np.hsplit(sums, 4)]) * norm.gain
    i, f, g, o = np.hsplit(sums + cell.bias, 4)
    peep_i, peep_f, peep_o = np.zeros(3) if cell.peepholes is None else cell.peepholes

    c = gate(f + peep_f * c) * c + gate(i + peep_i * c) * squash(g)
    if norm:
        c = _normalized(c, norm.epsilon) * norm.cell_gain + norm.cell_offset
    c = _clipped(c, cell.cell_clip)
    h = gate(o + peep_o * c) * squash(c)
    if cell.projection is not None:
        h = _clipped(h @ cell.projection, cell.projection_clip)
    return h, c


def _gru(cell: Cell, x: NDArray, h: NDArray) -> NDArray:
    x_z, x_r, x_n = np.hsplit(x @ cell.input_kernel + cell.bias, 3)
    r_z, r_r, r_n = np.hsplit(cell.recurrent_kernel, 3)

    z = cell.gate_activation(x_z + h @ r_z)
    r = cell.gate_activation(x_r + h @ r_r)
    n = cell.activation(x_n + ((r * h) @ r_n if cell.reset_bias is None else r * (h @ r_n + cell.reset_bias)))
    return np.asarray(z * h + (1 - z) * n)


def _normalized(x: NDArray, epsilon: float) -> NDArray:
    return np.asarray((x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon))


def _clipped(x: NDArray, limit: float | None) -> NDArray:
    return x if limit is None else np.clip(x, -limit, limit)
