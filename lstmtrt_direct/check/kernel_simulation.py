"""What the layer kernel computes, in NumPy, from the weights as they were packed for it.

It shows a fault in the packing or in the partition, and the rounding of operands. It runs none of the CUDA code.
"""

from collections.abc import Mapping

import numpy as np

from ..kernels import packing
from ..kernels.layer import K_STEP, TILE_UNITS, KernelLayer
from ..kernels.packing import PackedCell
from ..schema.base import NDArray


def simulate_cell(layer: KernelLayer, packed: PackedCell, reverse: bool, tensors: Mapping[str, NDArray]) -> None:
    """`tensors` have the names in kernels.arguments.TENSORS and three axes each. The outputs are written in place."""
    units = packed.units[: layer.hidden].T
    recurrent = _unpacked(layer, packed.recurrent, layer.hidden, layer.state_in_bf16) * units[packing.RECURRENT_SCALE]
    x = tensors["x"].astype(np.float64)
    steps, batch, _ = x.shape
    if layer.fused_input:
        weights = _unpacked(layer, packed.input, layer.fused_input, False) * units[packing.INPUT_SCALE]
        sums = np.tensordot(_rounded_rows(layer, x), weights, 1)
    else:
        sums = x.reshape(steps, batch, -1, layer.gates).swapaxes(2, 3)[..., : layer.hidden]
    sums = sums + units[packing.BIAS][: layer.gates]
    zeros = np.zeros((1, batch, layer.hidden))
    h, c, y = tensors.get("initial_h", zeros)[0], tensors.get("initial_c", zeros)[0], zeros[0]
    for time in reversed(range(steps)) if reverse else range(steps):
        is_real = _real_rows(layer, tensors, time)
        new_h, new_c = _advanced(layer, sums[time].swapaxes(0, 1), recurrent, units, h, c)
        h, c = np.where(is_real, new_h, h), np.where(is_real, new_c, c)
        y = np.where(is_real, new_h, y if layer.repeats_output else 0)
        if "y" in tensors:
            tensors["y"][time] = y
    for name, final in (("final_h", h), ("final_c", c)):
        if name in tensors:
            tensors[name][0] = final


def _advanced(
    layer: KernelLayer, x: NDArray, recurrent: NDArray, units: NDArray, h: NDArray, c: NDArray
) -> tuple[NDArray, NDArray]:
    def times_recurrent(state: NDArray) -> NDArray:
        operand = state.astype(np.float16) if layer.state_parts == 1 else state
        return np.tensordot(operand, recurrent, 1).swapaxes(0, 1)

    gate, squash, r = layer.gate_activation, layer.activation, times_recurrent(h)
    if layer.form == "rnn":
        return squash(x[0] + r[0]), c
    if layer.form == "lstm":
        peep_i, peep_f, peep_o = units[packing.PEEPHOLES] if layer.peepholes else np.zeros(3)
        c = gate(x[1] + r[1] + peep_f * c) * c + gate(x[0] + r[0] + peep_i * c) * squash(x[2] + r[2])
        c = np.clip(c, -layer.cell_clip, layer.cell_clip) if layer.cell_clip else c
        return gate(x[3] + r[3] + peep_o * c) * squash(c), c
    update, reset = gate(x[0] + r[0]), gate(x[1] + r[1])
    is_after = layer.form == "gru_reset_after"
    remembered = reset * (r[2] + units[packing.RESET_BIAS]) if is_after else times_recurrent(reset * h)[2]
    return update * h + (1 - update) * squash(x[2] + remembered), c


def _real_rows(layer: KernelLayer, tensors: Mapping[str, NDArray], time: int) -> NDArray:
    if layer.padding == "none":
        return np.array(True)
    return np.asarray(tensors["padding"][time] > (time if layer.padding == "lengths" else 0))


def _rounded_rows(layer: KernelLayer, x: NDArray) -> NDArray:
    """In one part, each row keeps 11 bits, whatever its size."""
    if layer.input_parts > 1:
        return x
    scales = np.ldexp(1.0, np.frexp(np.abs(x).max(-1, keepdims=True))[1] - 15)
    return np.asarray((x / scales).astype(np.float16) * scales)


def _unpacked(layer: KernelLayer, fragments: NDArray, rows: int, in_bf16: bool) -> NDArray:
    """(rows, gates, units), by the layout that the PTX manual gives for operand A of mma.m16n8k16."""
    if in_bf16:
        values = (fragments.astype(np.uint32) << 16).view(np.float32).astype(np.float64).sum(3)
    else:
        scales = float(packing.LOW_SCALE) ** -np.arange(fragments.shape[3])
        values = (fragments.view(np.float16) * scales[:, None, None]).sum(3)
    tile, step, pair, lane, entry = np.indices(values.shape, sparse=True)
    row_of_a = lane // 4 + 8 * (entry // 2 % 2)
    column_of_a = lane % 4 * 2 + entry % 2 + 8 * (entry // 4)
    matrix = np.zeros((values.shape[1] * K_STEP, 2 * layer.gate_pairs, layer.unit_tiles * TILE_UNITS))
    matrix[step * K_STEP + column_of_a, 2 * pair + row_of_a // 8, tile * TILE_UNITS + row_of_a % 8] = values
    return matrix[:rows, : layer.gates, : layer.hidden]
