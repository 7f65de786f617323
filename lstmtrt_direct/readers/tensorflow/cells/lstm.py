"""Matches one step of an LSTM, from the product o * tanh(c) backwards."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....schema import Activation, Cell, GateNorm, Value, ops
from ....schema.base import NDArray
from ....schema.matching import op_of, operands, with_array
from ..idioms.formulas import clipped
from .conventions import conventions
from .steps import Search, Step, gate_order, input_kernel
from .sums import Sum, activation_of, gate_of, scaled, sum_of


@dataclass(frozen=True)
class _Norm:
    gain: NDArray
    epsilon: float


@dataclass(frozen=True)
class _Gate:
    activation: Activation
    outer: Sum  # has the bias
    products: Sum  # the same, unless a norm stands between them
    peephole: NDArray | None
    norm: _Norm | None


@dataclass(frozen=True)
class _Memory:
    """What is done to f * c + i * g to give the new c."""

    raw: Value
    clip: float | None
    norm: _Norm | None
    offset: NDArray | None


def match_lstm(output: Value, search: Search) -> Step | None:
    for o_value, squashed in operands(output, "mul"):
        activation, c = activation_of(squashed)
        if output.rank != 2 or c.shape != output.shape or not (o := _gate(o_value, c)):
            continue
        memory = _memory(c)
        for old_c, i, f, g in _updates(memory.raw):
            gates = (i, f, g, o)
            if g.activation == activation and _are_of_one_cell(gates, memory):
                return _step(gates, memory, old_c, c, output, search)
    return None


def _updates(value: Value) -> Iterator[tuple[Value, _Gate, _Gate, _Gate]]:
    """The old c, i, f and g, for each way to read the value as f * c + i * g."""
    for kept, written in operands(value, "add"):
        for f_value, old_c in operands(kept, "mul"):
            if old_c.shape == value.shape and (f := _gate(f_value, old_c)):
                for i_value, g_value in operands(written, "mul"):
                    if (i := _gate(i_value, old_c)) and (g := _gate(g_value, old_c)):
                        yield old_c, i, f, g


def _gate(value: Value, c: Value) -> _Gate | None:
    """`c` is what a peephole would have to see."""
    gate = gate_of(value) if value.shape == c.shape else None
    if gate is None or len(gate.sum.others) > 1:
        return None
    terms = gate.sum
    if not terms.others:
        return _Gate(gate.activation, terms, terms, None, None) if terms.kernels else None
    if (seen := scaled(terms.others[0])) and seen[0] is c and terms.kernels:
        return _Gate(gate.activation, terms, terms, seen[1], None)
    if (normed := _normed(terms.others[0])) and not terms.kernels:
        inner = sum_of(normed[0], 0, terms.width)
        if inner and inner.kernels and not (inner.others or inner.bias.any()):
            return _Gate(gate.activation, terms, inner, None, normed[1])
    return None


def _normed(value: Value) -> tuple[Value, _Norm] | None:
    found = scaled(value)
    if found and isinstance(op := op_of(found[0]), ops.Normalize) and op.axes == (1,):
        return found[0].inputs[0], _Norm(found[1], op.epsilon)
    return None


def _memory(c: Value) -> _Memory:
    raw, clip = _unclipped(c)
    if (shifted := with_array(raw, "add")) and shifted[1].shape == raw.shape[1:] and (normed := _normed(shifted[0])):
        return _Memory(normed[0], clip, normed[1], shifted[1])
    return _Memory(raw, clip, None, None)


def _unclipped(value: Value) -> tuple[Value, float | None]:
    inner, low, high = clipped(value)
    return (inner, high) if high is not None and 0 < high < np.inf and low == -high else (value, None)


def _are_of_one_cell(gates: tuple[_Gate, ...], memory: _Memory) -> bool:
    i, f, g, o = gates
    epsilons = {norm and norm.epsilon for norm in (memory.norm, *(gate.norm for gate in gates))}
    return (
        i.activation == f.activation == o.activation
        and i.activation.name != "linear"
        and all(gate.products.kernels.keys() == i.products.kernels.keys() for gate in gates)
        and g.peephole is None
        and len(epsilons) == 1
    )


def _outputs(output: Value, search: Search) -> list[Value]:
    """What may be the new h: the gated output, its projection, and that clipped."""
    projected = search.only_reader(output)
    if projected is None or not isinstance(op_of(projected), ops.MatMul) or projected.inputs[1].array is None:
        return [output]
    half = search.only_reader(projected)
    bounded = None if half is None else search.only_reader(half)
    if bounded is not None and _unclipped(bounded)[0] is projected:
        return [output, projected, bounded]
    return [output, projected]


def _step(
    gates: tuple[_Gate, ...], memory: _Memory, old_c: Value, c: Value, output: Value, search: Search
) -> Step | None:
    i, f, g, o = gates
    outputs, products = _outputs(output, search), [gate.products for gate in gates]
    if not (layout := search.layout(i.products, outputs)):
        return None
    old_h, index = layout
    x = tuple(part for part in i.products.kernels if part is not old_h)
    projection = outputs[1].inputs[1].array if index else None
    projection_clip = _unclipped(outputs[2])[1] if index == 2 else None
    peepholes = [gate.peephole for gate in (i, f, o)]
    gains = [norm.gain for norm in (i.norm, f.norm, g.norm, o.norm, memory.norm) if norm]

    def make() -> Cell:
        blank = np.zeros(i.outer.width)
        return Cell(
            kind="lstm",
            input_kernel=input_kernel(products, x),
            recurrent_kernel=input_kernel(products, [old_h]),
            bias=np.hstack([gate.outer.bias for gate in gates]),
            gate_activation=i.activation,
            activation=g.activation,
            peepholes=np.stack([blank if each is None else each for each in peepholes]) if has_peepholes else None,
            projection=projection,
            cell_clip=memory.clip,
            projection_clip=projection_clip,
            norm=memory.norm
            and GateNorm(
                gain=np.hstack(gains[:4]), cell_gain=gains[4], cell_offset=memory.offset, epsilon=memory.norm.epsilon
            ),
            conventions=conventions("lstm", gate_order("ifgo", products), f.outer.shift),
        )

    has_peepholes = any(each is not None for each in peepholes)
    kernels = [[terms.kernels[part] for part in (*x, old_h)] for terms in products]
    settings = [i.activation, g.activation, memory.clip, projection_clip, memory.norm and memory.norm.epsilon]
    weights = [kernels, [gate.outer.bias for gate in gates], peepholes, projection, gains, memory.offset]
    return Step(search.cell([weights, settings], make), x, (old_h, old_c), (outputs[index], c))
