"""One cell's variables -> Cell."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...._errors import Error, Unsupported, located
from ....schema import Activation, Builder, Cell, Conventions, GateNorm
from ....schema.base import NDArray
from ....schema.cell import CellKind, reorder_gates
from .facts import GraphlessFacts
from .naming import KINDS, UNCLIPPED_LSTMS, CellVariables, kinds_by_shape


class CellReader:
    def __init__(self, builder: Builder, variables: Mapping[str, NDArray], facts: GraphlessFacts) -> None:
        self._builder, self._variables, self._facts = builder, variables, facts
        self.asked: set[str] = set()

    def fact(self, name: str, what: str) -> Any:
        self.asked.add(name)
        if name not in self._facts.model_fields_set:
            self._builder.assume(name, getattr(self._facts, name), f"a checkpoint does not record {what}")
        return getattr(self._facts, name)

    def cell(self, group: CellVariables, names: Sequence[str]) -> Cell:
        with located(group.scope):
            kind = self._kind(group)
            weights = _Weights({role: self._joined(shards) for role, shards in group.names.items()})
            if kind == "rnn":
                self.fact("nonlinearity", "a plain RNN's activation")
            fields = self._lstm(group, weights) if kind == "lstm" else _gru(weights) if kind == "gru" else _rnn(weights)
            read = {name for role in group.names.keys() - weights.keys() for name in group.names[role]}
            if others := [name for name in names if name.startswith(f"{group.scope}/") and name not in read]:
                raise Unsupported(
                    f"{', '.join(others)} is no part of TensorFlow 1's {kind.upper()} cells; read it with its graph"
                )
            return Cell(kind=kind, activation=Activation(name=self._facts.nonlinearity), **fields)

    def _kind(self, group: CellVariables) -> CellKind:
        if group.spelling in KINDS:
            return KINDS[group.spelling]
        kinds = kinds_by_shape(group, self._variables)
        if len(group.names) > 2:
            return kinds[0]
        self.asked.add("cell")
        if "cell" in self._facts.model_fields_set:
            return self._facts.cell if self._facts.cell in kinds or len(kinds) > 1 else kinds[0]
        self._builder.assume(
            "cell", kinds[0], f"{group.scope} is not the name of a TensorFlow cell, but has its shapes"
        )
        return kinds[0]

    def _joined(self, shards: Sequence[str]) -> NDArray:
        arrays = [self._variables[name] for name in shards]
        if any(array.ndim not in (1, 2) or array.shape[1:] != arrays[0].shape[1:] for array in arrays):
            raise Unsupported(
                f"{', '.join(shards)} has shape {arrays[-1].shape}, which no supported cell's weights have"
            )
        return np.concatenate(arrays, dtype="float32", casting="unsafe")

    def _lstm(self, group: CellVariables, weights: "_Weights") -> dict[str, Any]:
        kernel = reorder_gates(weights.matrix("kernel"), "igfo", "ifgo")
        hidden, fields = kernel.shape[1] // 4, dict[str, Any]()
        if "state_gamma" in weights:
            gates = ("input", "forget", "transform", "output")
            gain, bias = (
                np.concatenate([weights.vector(f"{gate}_{kind}", hidden) for gate in gates])
                for kind in ("gamma", "beta")
            )
            cell_gain, cell_offset = weights.vector("state_gamma", hidden), weights.vector("state_beta", hidden)
            fields["norm"] = GateNorm(gain=gain, cell_gain=cell_gain, cell_offset=cell_offset, epsilon=1e-12)
        else:
            bias = reorder_gates(weights.vector("bias", 4 * hidden), "igfo", "ifgo")
        if "peephole_i" in weights:
            fields["peepholes"] = np.stack([weights.vector(f"peephole_{gate}", hidden) for gate in "ifo"])
        if group.spelling not in UNCLIPPED_LSTMS:
            fields["cell_clip"] = self.fact("cell_clip", "whether an LSTM clips its state")
        if "projection" in weights:
            fields["projection"] = weights.matrix("projection")
            fields["projection_clip"] = self.fact("proj_clip", "whether an LSTM clips its projection")
        forget_bias, changes = 0.0, ["gates reordered from i, g, f, o to i, f, g, o"]
        if group.spelling != "cudnncompatiblelstmcell":
            forget_bias = self.fact("forget_bias", "the forget bias that an LSTM adds at run time")
            how = "stated" if "forget_bias" in self._facts.model_fields_set else "assumed"
            changes.append(f"a forget bias of {forget_bias} was {how} and folded in")
        return {
            **fields,
            **_split_rows(kernel, fields["projection"].shape[1] if "projection" in fields else hidden),
            "bias": bias + np.repeat([0, forget_bias, 0, 0], hidden),
            "conventions": _conventions("igfo", *changes, forget_bias=forget_bias),
        }


class _Weights(dict[str, NDArray]):
    """A cell's arrays by role. Each is taken once, so what is left is what no cell has."""

    def matrix(self, role: str) -> NDArray:
        if role not in self or self[role].ndim != 2:
            raise Error(f"the cell has no matrix for its {role.replace('_', ' ')}")
        return self.pop(role)

    def vector(self, role: str, size: int) -> NDArray:
        if role not in self or self[role].shape != (size,):
            found = f"has shape {self[role].shape}" if role in self else "is missing"
            raise Error(f"the cell's {role.replace('_', ' ')} {found}; its kernel needs ({size},)")
        return self.pop(role)


def _gru(weights: _Weights) -> dict[str, Any]:
    gates, candidate = reorder_gates(weights.matrix("gates_kernel"), "rz", "zr"), weights.matrix("candidate_kernel")
    hidden, fields = gates.shape[1] // 2, {}
    if "reset_kernel" in weights and weights["reset_kernel"].shape[1:] == candidate.shape[1:]:
        candidate = np.vstack([candidate, weights.matrix("reset_kernel")])
        fields["reset_bias"] = weights.vector("reset_bias", hidden)
    if candidate.shape != (len(gates), hidden):
        raise Error(f"the candidate kernel has shape {candidate.shape}; the gates' needs {(len(gates), hidden)}")
    gates_bias = reorder_gates(weights.vector("gates_bias", 2 * hidden), "rz", "zr")
    return {
        **fields,
        **_split_rows(np.hstack([gates, candidate]), hidden),
        "bias": np.concatenate([gates_bias, weights.vector("candidate_bias", hidden)]),
        "conventions": _conventions("rzn", "gates reordered from r, z, n to z, r, n"),
    }


def _rnn(weights: _Weights) -> dict[str, Any]:
    kernel = weights.matrix("kernel")
    hidden = kernel.shape[1]
    return {**_split_rows(kernel, hidden), "bias": weights.vector("bias", hidden), "conventions": _conventions("h")}


def _split_rows(kernel: NDArray, output_size: int) -> dict[str, NDArray]:
    if len(kernel) <= output_size:
        raise Error(f"the kernel has {len(kernel)} rows; expected the input's width plus {output_size}")
    return {"input_kernel": kernel[:-output_size], "recurrent_kernel": kernel[-output_size:]}


def _conventions(gate_order: str, *changes: str, forget_bias: float = 0.0) -> Conventions:
    return Conventions(framework="TensorFlow 1", gate_order=gate_order, forget_bias=forget_bias, changes=changes)
