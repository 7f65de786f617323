"""Lays a cell's weights out as the kernel reads them. Saved engines hold this layout, so it is part of their format."""

import math
from typing import NamedTuple

import numpy as np

from ..schema import Cell
from ..schema.base import NDArray
from .layer import K_STEP, TILE_UNITS, KernelLayer

LOW_SCALE = 2048  # of a low FP16 part
# The columns of `PackedCell.units`, as in the struct UnitWeights.
BIAS, PEEPHOLES, RESET_BIAS, RECURRENT_SCALE, INPUT_SCALE = slice(0, 4), slice(4, 7), 7, 8, 9
_UNIT_COLUMNS = 10
_LARGEST_EXPONENT = 14


class PackedCell(NamedTuple):
    """Matrices are A fragments of mma.m16n8k16: (unit tile, k step, gate pair, part, lane, 8) 16-bit numbers."""

    recurrent: NDArray
    input: NDArray  # empty, unless the kernel computes x W
    units: NDArray


def pack_cell(layer: KernelLayer, cell: Cell) -> PackedCell:
    units = np.zeros((layer.unit_tiles * TILE_UNITS, _UNIT_COLUMNS), np.float32)
    real = units[: layer.hidden]
    real[:, : layer.gates] = cell.bias.reshape(layer.gates, -1).T
    if cell.peepholes is not None:
        real[:, PEEPHOLES] = cell.peepholes.T
    if cell.reset_bias is not None:
        real[:, RESET_BIAS] = cell.reset_bias
    recurrent, units[:, RECURRENT_SCALE] = _fragments(
        layer, cell.recurrent_kernel, layer.state_parts, in_bf16=layer.state_in_bf16
    )
    if not layer.fused_input:
        return PackedCell(recurrent, np.zeros(0, np.uint16), units)
    fused, units[:, INPUT_SCALE] = _fragments(layer, cell.input_kernel, layer.input_parts, in_bf16=False)
    return PackedCell(recurrent, fused, units)


def by_unit(layer: KernelLayer, matrix: NDArray) -> NDArray:
    """(rows, gates * hidden) as (rows, padded units, gates), which is the order of a precomputed x W."""
    units = matrix.reshape(len(matrix), layer.gates, layer.hidden).swapaxes(1, 2)
    return np.pad(units, [(0, 0), (0, -layer.hidden % TILE_UNITS), (0, 0)])


def _fragments(layer: KernelLayer, matrix: NDArray, parts: int, *, in_bf16: bool) -> tuple[NDArray, NDArray]:
    """The fragments, and for each unit the power of two that was divided out to bring it into FP16's range."""
    weights = np.pad(by_unit(layer, matrix), [(0, -len(matrix) % K_STEP), (0, 0), (0, layer.gates % 2)])
    exponents = np.frexp(np.abs(weights).max(axis=(0, 2)))[1] - _LARGEST_EXPONENT
    scales = np.ldexp(np.float32(1), np.zeros_like(exponents) if in_bf16 else exponents.clip(-100, 120))
    split = np.stack(_parts(weights / scales[:, None], parts, in_bf16))
    # A lane is (unit, k // 2 % 4), and its eight numbers are (k // 8, gate, k % 2).
    k_steps = math.ceil(len(matrix) / K_STEP)
    tiled = split.reshape(parts, k_steps, 2, 4, 2, layer.unit_tiles, TILE_UNITS, layer.gate_pairs, 2)
    ordered = tiled.transpose(5, 1, 7, 0, 6, 3, 2, 8, 4)
    return ordered.reshape(layer.unit_tiles, k_steps, layer.gate_pairs, parts, 32, 8), scales


def _parts(values: NDArray, count: int, in_bf16: bool) -> list[NDArray]:
    parts = []
    for _ in range(count):
        if in_bf16:
            rounded = (values.view(np.uint32) + np.uint32(0x8000)) & np.uint32(0xFFFF0000)
            parts.append((rounded >> 16).astype(np.uint16))
            values = values - rounded.view(np.float32)
        else:
            rounded = values.astype(np.float16)
            parts.append(rounded.view(np.uint16))
            values = (values - rounded) * np.float32(LOW_SCALE)
    return parts
