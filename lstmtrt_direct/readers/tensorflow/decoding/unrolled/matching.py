"""Walks back through all the steps of an unrolled decoder at once, to find its state and to see that they are alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ....._errors import Unsupported
from ...control_flow import PASS_THROUGH, LoopVariable
from ...graph import TensorRef, TfGraph, TfNode, all_inputs, made_by
from .chains import Chain
from .outputs import FEWEST_STEPS

Column = tuple[TensorRef, ...]  # the tensor that has one role, in each step from the first


@dataclass(frozen=True)
class Template:
    """The second step, which stands for all. In the first, two roles may share one tensor, such as a zero state."""

    states: dict[TensorRef, LoopVariable]  # by the tensor in which the step receives each
    nodes: frozenset[str]  # those that are made anew for each step


def template_of(graph: TfGraph, chain: Chain, outputs: Column) -> Template:
    entries = tuple(entry.tensor for entry in chain.entries)
    states: dict[TensorRef, LoopVariable] = {}
    nodes: set[str] = set()
    seen: dict[TensorRef, Column] = {}
    pending = [outputs]
    for raw in pending:  # it grows meanwhile, so that the longest columns come first
        column = tuple(_origin(graph, tensor, entries) for tensor in raw)
        if len(set(column)) == 1 or column == entries[: len(column)]:
            continue
        if column[1] in seen:
            if any(a != b for a, b in zip(column, seen[column[1]])):
                raise _unlike(column[1].node)
            continue
        seen[column[1]] = column
        if [chain.step_of(tensor) for tensor in column] == list(range(-1, len(column) - 1)):
            if len(column) < FEWEST_STEPS:
                raise Unsupported(f"{len(entries)} steps are too few to show how {column[1]} is carried; it needs more")
            states[column[1]] = LoopVariable(str(column[1]), column[0], column[2], ())
            pending.append(column[1:])
            continue
        makers = [graph[tensor] for tensor in column]
        if not all(_are_alike(makers[1], node) for node in makers) or len({each.port for each in column}) > 1:
            raise _unlike(column[1].node)
        if not all_inputs(makers[1]) and makers[1].op != "Const":  # each step has a placeholder or weights of its own
            raise _unlike(column[1].node)
        nodes.add(makers[1].name)
        pending += zip(*(node.inputs for node in makers))
    return Template(states, frozenset(nodes))


def _origin(graph: TfGraph, tensor: TensorRef, entries: Sequence[TensorRef]) -> TensorRef:
    return tensor if tensor in entries else made_by(graph, tensor, PASS_THROUGH)


def _are_alike(a: TfNode, b: TfNode) -> bool:
    def settings(node: TfNode) -> dict[str, Any]:
        return {name: node.attributes[name] for name in node.attributes if not name.startswith(("_", "seed"))}

    return a.op == b.op and len(a.inputs) == len(b.inputs) and settings(a) == settings(b)


def _unlike(place: str) -> Unsupported:
    return Unsupported(
        f"{place}: the steps of this unrolled decoder differ, so they cannot become one loop. To translate the steps "
        "as they are, name their tensors in outputs and leave out start_token, end_token and max_length"
    )
