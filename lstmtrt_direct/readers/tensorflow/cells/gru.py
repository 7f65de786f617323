"""Matches one step of a GRU, from z * h + (1 - z) * n backwards."""

import numpy as np

from ....schema import Cell, Value
from ....schema.base import NDArray
from ....schema.matching import operands, uniform
from .conventions import conventions
from .steps import Search, Step, gate_order, input_kernel
from .sums import Gate, gate_of, sum_of


def match_gru(output: Value, search: Search) -> Step | None:
    for kept, written in operands(output, "add"):
        for complement, n_value in operands(written, "mul"):
            for one, z_value in operands(complement, "sub"):
                h = next((other for gate, other in operands(kept, "mul") if gate is z_value), None)
                if h is None or uniform(one) != 1 or not h.shape == z_value.shape == n_value.shape == output.shape:
                    continue
                if (z := gate_of(z_value)) and (n := gate_of(n_value)) and (step := _step(z, n, h, output, search)):
                    return step
    return None


def _step(z: Gate, n: Gate, h: Value, output: Value, search: Search) -> Step | None:
    x = tuple(part for part in z.sum.kernels if part is not h)
    reset = _reset_after(n, h, x) if n.sum.others else _reset_before(n, h, x)
    if reset is None or not x or any(part.shape[0] != h.shape[0] for part in x):
        return None
    r, candidate_kernel, reset_bias = reset
    if r.activation != z.activation or any(gate.sum.others or gate.sum.kernels.keys() != {*x, h} for gate in (z, r)):
        return None
    sums = (z.sum, r.sum, n.sum)

    def make() -> Cell:
        return Cell(
            kind="gru",
            input_kernel=input_kernel(sums, x),
            recurrent_kernel=np.hstack([z.sum.kernels[h], r.sum.kernels[h], candidate_kernel]),
            bias=np.hstack([terms.bias for terms in sums]),
            reset_bias=reset_bias,
            gate_activation=z.activation,
            activation=n.activation,
            conventions=conventions("gru", gate_order("zr", sums[:2]) + "n"),
        )

    weights = [sums, list(z.sum.kernels).index(h), candidate_kernel, reset_bias]
    return Step(search.cell([weights, z.activation, n.activation], make), x, (h,), (output,))


def _reset_before(n: Gate, h: Value, x: tuple[Value, ...]) -> tuple[Gate, NDArray, None] | None:
    """r and R, if the candidate's sum has the term (r * h) @ R."""
    extra = [part for part in n.sum.kernels if part not in x]
    if len(extra) == 1 and len(n.sum.kernels) == len(x) + 1:
        for r_value, other in operands(extra[0], "mul"):
            if other is h and r_value.shape == h.shape and (r := gate_of(r_value)):
                return r, n.sum.kernels[extra[0]], None
    return None


def _reset_after(n: Gate, h: Value, x: tuple[Value, ...]) -> tuple[Gate, NDArray, NDArray] | None:
    """r, R and b, if the candidate's sum has the term r * (h @ R + b)."""
    if len(n.sum.others) == 1 and n.sum.kernels.keys() == set(x):
        for r_value, other in operands(n.sum.others[0], "mul"):
            inner = sum_of(other, 0, n.sum.width) if other.shape == r_value.shape == h.shape else None
            if inner and list(inner.kernels) == [h] and not inner.others and (r := gate_of(r_value)):
                return r, inner.kernels[h], inner.bias
    return None
