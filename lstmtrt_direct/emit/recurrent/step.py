"""A CellStep node."""

from collections.abc import Sequence

import numpy as np

from ...schema import Value, compose, ops
from ..network import Network
from . import cells
from .bank import Bank
from .products import is_small, step_product


def emit_step(net: Network, op: ops.CellStep, inputs: Sequence[Value]) -> list[Value]:
    bank = Bank([op.cell])
    x, *given = (each.unsqueeze(0) for each in inputs)
    state = [compose.pad(each, 2, 0, size - each.shape[2]) for each, size in zip(given, bank.state_sizes)]
    kernels = bank.by_gate([op.cell.input_kernel], op.cell.input_size), cells.state_kernel(bank)
    if op.cell.kind != "gru" and is_small(net, x.shape[1], max(kernel.size for kernel in kernels)):
        # With an open batch, TensorRT-RTX cannot always build the sum of two small products.
        joined = step_product(net, compose.concat([x, state[0]], 2), np.concatenate(kernels, 1))
        new = cells.step(net, bank, None, joined, state)
    else:
        new = cells.step(net, bank, step_product(net, x, kernels[0]), step_product(net, state[0], kernels[1]), state)
    return [each.squeeze(0).narrow(1, 0, size) for each, size in zip(new, op.cell.state_sizes)]
