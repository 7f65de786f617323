"""Rewrites a graph's assignments as plain data flow, so that a variable has one value before a call and one after."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ..._errors import Unsupported
from .control_flow import PASS_THROUGH
from .graph import LAYER_OPS, VARIABLE_OPS, TensorRef, TfGraph, TfNode, all_inputs, entry_inputs, is_gradient

# What each makes of the variable's old value and its operand.
ASSIGNMENTS = {
    "Assign": None, "AssignAdd": "Add", "AssignSub": "Sub",
    "AssignVariableOp": None, "AssignAddVariableOp": "Add", "AssignSubVariableOp": "Sub",
}  # fmt: skip
_PARTIAL_ASSIGNMENTS = re.compile(r"(Resource)?(Scatter(Nd)?(Update|Add|Sub|Mul|Div|Min|Max)|StridedSliceAssign)")

Guard = tuple[TensorRef, int]  # the predicate of a tf.cond, and one of its sides


@dataclass(frozen=True)
class StateVariable:
    tensor: TensorRef
    next: TensorRef
    guards: tuple[tuple[Guard, ...], ...]  # for each assignment, the conditionals that it is in
    separate_update: str | None  # the op that assigns it, if TensorFlow runs that only when it is asked to


@dataclass(frozen=True)
class _Write:
    node: TfNode
    guards: tuple[Guard, ...]
    later: set[str]  # the nodes that run after it


def without_assignments(
    graph: TfGraph, roots: Sequence[TensorRef], cuts: Collection[TensorRef], *, separate_updates: bool
) -> tuple[TfGraph, list[StateVariable]]:
    """The rewritten graph, and the variables through which one call's outputs depend on the calls before it."""
    run = _run_for(graph, roots, cuts)
    targets = _targets(graph, run)
    separate = _recurrent_updates(graph, roots, cuts, targets.keys()) if separate_updates else {}
    if not targets and not separate:
        return graph, []
    targets |= separate
    run |= _run_for(graph, [TensorRef(node.name) for nodes in separate.values() for node in nodes], cuts)
    rewriter, found, refusals = _Rewriter(graph, run), {}, {}
    for name, nodes in targets.items():
        try:
            writes = rewriter.in_order(name, nodes)
        except Unsupported as refusal:  # it matters only if the outputs read the variable
            refusals[name] = refusal
            continue
        guards = tuple(write.guards for write in writes)
        update = nodes[0].name if name in separate else None
        found[name] = StateVariable(TensorRef(name), rewriter.rewrite(name, writes), guards, update)
    graph = graph.with_nodes(rewriter.changed.values())

    def follow(node: TfNode) -> Sequence[TensorRef]:
        return [found[node.name].next] if node.name in found else node.inputs

    read = {each.node for each in graph.upstream(roots, follow, cuts) if each not in cuts}
    if refused := sorted(read & refusals.keys()):
        raise refusals[refused[0]]
    return graph, [found[name] for name in sorted(read & found.keys(), key=lambda name: graph[name].position)]


def _run_for(graph: TfGraph, roots: Iterable[TensorRef], cuts: Collection[TensorRef]) -> set[str]:
    """The nodes that a session runs to fetch the roots."""
    tensors = graph.upstream(roots, lambda node: (*node.inputs, *map(TensorRef, node.controls)), cuts)
    return {each.node for each in tensors if each not in cuts}


def _targets(graph: TfGraph, names: Iterable[str]) -> dict[str, list[TfNode]]:
    """For each variable, the ops among these that change it."""
    found = defaultdict(list)
    for node in sorted(map(graph.__getitem__, names), key=lambda node: node.position):
        if node.op in ASSIGNMENTS or _PARTIAL_ASSIGNMENTS.fullmatch(node.op):
            variable = graph.behind(node.input(0), PASS_THROUGH | ASSIGNMENTS.keys())
            if variable.op in VARIABLE_OPS:
                found[variable.name].append(node)
    return dict(found)


def _recurrent_updates(
    graph: TfGraph, roots: Sequence[TensorRef], cuts: Collection[TensorRef], assigned: Collection[str]
) -> dict[str, list[TfNode]]:
    """Assignments that no output waits for, of what a layer of the model made from that same variable."""
    used = {each.node for each in graph.upstream(roots, all_inputs, cuts) if each not in cuts}
    layers = {name for name in used if LAYER_OPS.fullmatch(graph[name].op)}
    plain = (node.name for node in graph.nodes.values() if node.op in ("Assign", "AssignVariableOp"))

    def is_update(variable: str, node: TfNode) -> bool:
        sources = {each.node for each in graph.upstream([node.input(1)], entry_inputs, cuts)}
        if variable not in sources or any(is_gradient(graph[name]) for name in sources):
            return False
        return bool(layers & sources & graph.downstream([variable]))

    updates = {
        variable: [node for node in nodes if is_update(variable, node)]
        for variable, nodes in _targets(graph, plain).items()
        if variable in used and variable not in assigned
    }
    return {variable: nodes for variable, nodes in updates.items() if nodes}


class _Rewriter:
    def __init__(self, graph: TfGraph, run: Collection[str]) -> None:
        self._graph = graph
        self.changed: dict[str, TfNode] = {}
        self._followers: dict[str, list[str]] = defaultdict(list)
        for name in run:
            for earlier in (*(each.node for each in graph[name].inputs), *graph[name].controls):
                self._followers[earlier].append(name)

    def in_order(self, variable: str, nodes: Sequence[TfNode]) -> list[_Write]:
        writes: list[_Write] = []
        for node in nodes:
            path = self._path(node.input(0))
            if node.op not in ASSIGNMENTS:
                raise _refusal(node, variable, "assigns to a part of")
            if any(self._graph[each].op == "Enter" for each in path):
                raise _refusal(node, variable, "assigns, inside a while loop, to")
            writes.append(_Write(node, self._guards(path), self._later(node.name)))
        writes.sort(key=lambda write: sum(write.node.name in other.later for other in writes))
        for first, second in pairwise(writes):
            if second.node.name not in first.later and not (first.guards and second.guards):
                raise _refusal(second.node, variable, f"and {first.node.name} assign, in no fixed order, to")
        return writes

    def rewrite(self, variable: str, writes: Sequence[_Write]) -> TensorRef:
        """Gives the variable's last value."""
        value = TensorRef(variable)
        for write in writes:
            node = self._current(write.node.name)
            operation, old = ASSIGNMENTS[node.op], value
            inputs = (old, node.input(1)) if operation else (node.input(1),)
            self.changed[node.name] = replace(node, op=operation or "Identity", inputs=inputs)
            value = TensorRef(node.name)
            for depth, guard in enumerate(write.guards):
                value = self._either(f"{node.name}/if_{depth}", guard, value, old)
            for name in write.later:
                self._redirect(name, variable, write, value)
        return value

    def _either(self, name: str, guard: Guard, new: TensorRef, old: TensorRef) -> TensorRef:
        """The new value where the branch is taken, and the old one elsewhere."""
        (predicate, side), position = guard, len(self._graph.nodes)
        for label, tensor in (("new", new), ("old", old)):
            self.changed[f"{name}/{label}"] = TfNode(f"{name}/{label}", "Switch", (tensor, predicate), (), position, {})
        sides = (TensorRef(f"{name}/new", side), TensorRef(f"{name}/old", 1 - side))
        self.changed[name] = TfNode(name, "Merge", sides, (), position, {})
        return TensorRef(name)

    def _redirect(self, name: str, variable: str, write: _Write, value: TensorRef) -> None:
        """Whatever reads a variable after an assignment sees the new value, also through an earlier tf.identity."""
        inputs = list(self._current(name).inputs)
        original = self._graph[name]
        if original.op in ASSIGNMENTS and self._path(original.input(0))[-1].node == variable:
            return
        for index, tensor in enumerate(original.inputs):
            if tensor.node not in write.later and (path := self._path(tensor))[-1].node == variable:
                is_in_branch = set(write.guards) <= set(self._guards(path))
                # An assignment to another variable that is already rewritten has its operand last.
                inputs[index - len(original.inputs)] = TensorRef(write.node.name) if is_in_branch else value
        self.changed[name] = replace(self._current(name), inputs=tuple(inputs))

    def _current(self, name: str) -> TfNode:
        return self.changed.get(name) or self._graph[name]

    def _path(self, tensor: TensorRef) -> list[TensorRef]:
        """Back through the ops that only pass a variable on."""
        passing = PASS_THROUGH | ASSIGNMENTS.keys()
        return self._graph.upstream([tensor], lambda node: node.inputs[:1] if node.op in passing else ())

    def _guards(self, path: Sequence[TensorRef]) -> tuple[Guard, ...]:
        return tuple((self._graph[each].input(1), each.port) for each in path if self._graph[each].op == "Switch")

    def _later(self, name: str) -> set[str]:
        found: set[str] = set()
        pending = [name]
        while pending:
            new = set(self._followers[pending.pop()]) - found
            found |= new
            pending += new
        return found


def _refusal(node: TfNode, variable: str, deed: str) -> Unsupported:
    return Unsupported(
        f"{node.name} {deed} the variable {variable!r}, which the outputs read. To carry that state yourself, "
        f"list '{variable}:0' among the inputs and what is assigned to it among the outputs"
    )
