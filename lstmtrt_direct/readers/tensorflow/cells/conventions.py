"""What `inspect` says about how a graph held a cell."""

from ....schema import Conventions
from ....schema.cell import GATES, CellKind


def conventions(kind: CellKind, gate_order: str, forget_bias: float = 0.0) -> Conventions:
    changes = []
    if forget_bias:
        changes.append(f"a forget bias of {forget_bias} was read from the graph and folded in")
    elif kind == "lstm":
        changes.append("the graph adds no forget bias")
    if gate_order != GATES[kind]:
        changes.append(f"gates were reordered from {', '.join(gate_order)} to {', '.join(GATES[kind])}")
    return Conventions(framework="TensorFlow 1", gate_order=gate_order, forget_bias=forget_bias, changes=tuple(changes))
