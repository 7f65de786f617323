"""A CellStep node."""

from collections.abc import Sequence

from ...schema import Value, compose, ops
from ..network import Network
from . import cells
from .cell_group import CellGroup
from .layout import Layout
from .products import step_product


def emit_step(net: Network, op: ops.CellStep, inputs: Sequence[Value]) -> list[Value]:
    group = CellGroup([op.cell])
    x, *given = (each.unsqueeze(0) for each in inputs)
    state = [compose.pad(each, 2, 0, size - each.shape[2]) for each, size in zip(given, group.state_sizes)]
    from_input = step_product(net, x, group.by_gate([op.cell.input_kernel], op.cell.input_size))
    new = cells.step(group, Layout(net), from_input, step_product(net, state[0], cells.state_kernel(group)), state[-1])
    return [each.squeeze(0).narrow(1, 0, size) for each, size in zip(new, op.cell.state_sizes)]
