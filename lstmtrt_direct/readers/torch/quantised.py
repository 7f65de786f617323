"""Dynamically quantised layers, as the float layers that their dequantised weights give."""

from collections.abc import Sequence
from typing import Any

import torch

from . import internals
from .context import Context

_LAYERS = {"quantized_lstm": "lstm", "quantized_gru": "gru"}
_CELLS = {
    f"quantized::quantized_{mode}_cell_dynamic": f"{mode}_cell" for mode in ("lstm", "gru", "rnn_tanh", "rnn_relu")
}
_LINEAR = ("quantized::linear_dynamic", "quantized::linear_dynamic_fp16")
_EMBEDDING = "quantized::embedding_byte"
NAMES = {*_LAYERS, *_CELLS, *_LINEAR, _EMBEDDING}


def as_float_op(cx: Context, name: str, args: Sequence[Any]) -> tuple[str, list[Any]]:
    cx.assume(
        "The model has dynamically quantised layers. Their weights were dequantised and their inputs are not rounded, "
        "so the outputs differ slightly from PyTorch's."
    )
    if name in _LINEAR:
        return "linear", [args[0], *_unpacked(cx, args[1])]
    if name == _EMBEDDING:
        return "embedding", [torch.ops.quantized.embedding_bag_unpack(args[0]).dequantize(), args[1]]
    if name in _CELLS:
        x, state, input_side, hidden_side, *_ = args
        (w_ih, b_ih), (w_hh, b_hh) = _unpacked(cx, input_side), _unpacked(cx, hidden_side)
        return _CELLS[name], [x, state, w_ih, w_hh, b_ih, b_hh]
    position = 2 if isinstance(args[3], bool) else 3  # a packed sequence has its batch_sizes in second place
    weights = []
    for cell in args[position]:
        (w_ih, b_ih), (w_hh, b_hh) = (_unpacked(cx, side) for side in internals.packed_cell(cell))
        weights += [w_ih, w_hh, b_ih, b_hh] if args[position + 1] else [w_ih, w_hh]
    return _LAYERS[name], [*args[:position], weights, *args[position + 1 :]]


def _unpacked(cx: Context, packed: Any) -> tuple[Any, Any]:
    """The same tensors each time, by which the steps of a loop are known to use one cell."""
    if hash(packed) not in cx.dequantised:
        weight, bias = internals.packed_matrix(packed)
        cx.dequantised[hash(packed)] = packed, weight.dequantize(), bias
    _, weight, bias = cx.dequantised[hash(packed)]
    return weight, bias
