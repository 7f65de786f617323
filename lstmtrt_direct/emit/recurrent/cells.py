"""One step of a group of cells. Tensors are (cells, batch, width), and the arithmetic is in float32."""

from ...schema import Value
from ...schema.activation import SIGMOID, TANH, Activation
from ...schema.base import NDArray
from ..ops.activations import clipped
from .cell_group import CellGroup
from .layout import Layout
from .products import step_product


def state_kernel(group: CellGroup) -> NDArray:
    """What h is multiplied by at the start of a step."""
    return group.by_gate([cell.recurrent_kernel for cell in group.cells], group.output)[..., : group.state_columns]


def step(
    group: CellGroup, layout: Layout, from_input: Value | None, from_state: Value, memory: Value
) -> tuple[Value, ...]:
    """The new state, given x @ W and h @ state_kernel, or just their sum as `from_state`.

    `memory` is an LSTM's c or a GRU's h. It and the results are in the layout.
    """
    net = layout.net
    if group.form.kind == "gru":
        assert from_input is not None
        return (_gru(group, layout, net.widened(from_input) + group.bias(), net.widened(from_state), memory),)
    # The bias comes last: added to the input's share, it would get a kernel of its own.
    sums = net.widened(from_state) if from_input is None else net.widened(from_state) + from_input
    if group.form.kind == "lstm":
        return _lstm(group, layout, sums, memory)
    return (_activated(layout.spread(sums + group.bias()), group.form.activation),)


def _lstm(group: CellGroup, layout: Layout, sums: Value, c: Value) -> tuple[Value, Value]:
    net, form, norm = layout.net, group.form, group.form.norm
    if norm:
        by_gate = sums.reshape(*sums.shape[:2], 4, -1).normalize([-1], norm.epsilon).reshape(*sums.shape)
        sums = by_gate * group.by_unit(lambda cell: cell.norm.gain if cell.norm else None, width=4 * group.hidden)
    sums = sums + group.bias()
    i, f, g, o = _blocks(sums.activate(TANH) if group.all_tanh else sums, group, layout)
    peepholes = group.by_unit(lambda cell: cell.peepholes, rows=3)

    def gate(x: Value, index: int, seen: Value) -> Value:
        if group.all_tanh:
            return 0.5 * x + 0.5
        if form.peepholes is not None:
            x = x + layout.spread(peepholes[:, index, None]) * seen
        return _activated(x, form.gate_activation)

    c = gate(f, 1, c) * c + gate(i, 0, c) * (g if group.all_tanh else _activated(g, form.activation))
    if norm:
        gain = group.by_unit(lambda cell: cell.norm.cell_gain if cell.norm else None)
        c = c.normalize([-1], norm.epsilon) * gain + group.by_unit(
            lambda cell: cell.norm.cell_offset if cell.norm else None
        )
    c = _limited(c, form.cell_clip)
    h = gate(o, 2, c) * _activated(c, form.activation)
    if form.projection is not None:
        projection = group.by_unit(lambda cell: cell.projection, group.hidden, group.output)
        h = _limited(net.widened(step_product(net, h, projection)), form.projection_clip)
    return h, c


def _gru(group: CellGroup, layout: Layout, from_input: Value, from_state: Value, h: Value) -> Value:
    form = group.form
    x_z, x_r, x_n = _blocks(from_input, group, layout)
    h_z, h_r, *h_n = _blocks(from_state, group, layout)

    z = _activated(x_z + h_z, form.gate_activation)
    r = _activated(x_r + h_r, form.gate_activation)
    if form.reset_after:
        remembered = r * (h_n[0] + layout.spread(group.by_unit(lambda cell: cell.reset_bias)))
    else:
        kernel = group.by_gate([cell.recurrent_kernel for cell in group.cells], group.output)[..., 2 * group.hidden :]
        remembered = step_product(layout.net, r * h, kernel)
    n = _activated(x_n + remembered, form.activation)
    return z * h + (1 - z) * n


def _activated(x: Value, activation: Activation) -> Value:
    # TensorRT's float32 sigmoid divides, which makes the step's kernel wait for its loads one by one.
    return 0.5 * (0.5 * x).activate(TANH) + 0.5 if activation == SIGMOID else x.activate(activation)


def _blocks(x: Value, group: CellGroup, layout: Layout) -> list[Value]:
    width = x.shape[2]
    assert isinstance(width, int)
    return [layout.spread(x.narrow(2, start, group.hidden)) for start in range(0, width, group.hidden)]


def _limited(x: Value, limit: float | None) -> Value:
    return x if limit is None else clipped(x, -limit, limit)
