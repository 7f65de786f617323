"""Cuts a GraphDef down to what its outputs need. No op that we do not translate is left in it, so none can run."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from ....readers.tensorflow.assignments import ASSIGNMENTS
from ....readers.tensorflow.files.framework import tensorflow
from ....readers.tensorflow.graph import SOURCES, TensorRef
from ....readers.tensorflow.text.ends import is_translated
from ..runner import CannotRun

_CALLING = ("While", "StatelessWhile", "If", "StatelessIf", "PartitionedCall", "StatefulPartitionedCall")
_STRUCTURE = frozenset({*ASSIGNMENTS, *_CALLING, "NoOp"})


class Pruner:
    def __init__(self, source: Any) -> None:
        self._functions = {function.signature.name: function for function in source.library.function}
        self._nodes = {node.name: node for node in source.node}
        self.result = type(source)(versions=source.versions)

    def keep(self, roots: Iterable[TensorRef], stand_ins: Mapping[TensorRef, Any]) -> None:
        """Fills `result`. `stand_ins` are the nodes that take the place of the tensors at which the graph is cut."""
        nodes = self._nodes
        kept = self._closure(nodes, [each.node for each in roots if each not in stand_ins], stand_ins.keys())
        for tensor, node in stand_ins.items():
            self.result.node.append(node)
            if node.op == "Const":  # it must be in the same loop or branch as what it stands for
                self.result.node[-1].input.extend(self._nearest(tensor.node, kept))
        for name in (name for name in nodes if name in kept):
            node = self._copied(nodes[name], self.result.node)
            data = [each for each in node.input if not each.startswith("^")]
            controls = [each for each in node.input if each.startswith("^") and each[1:] in kept]
            if not data and not controls:
                controls = self._nearest(name, kept)
            given = (stand_ins.get(TensorRef.parse(each)) for each in data)
            node.input[:] = [*(each if other is None else other.name for each, other in zip(data, given)), *controls]

    def _closure(self, nodes: Mapping[str, Any], roots: Iterable[str], cuts: Collection[TensorRef] = ()) -> set[str]:
        """Control edges count only where they assign or tie an op to its branch. Most others lead to assertions."""
        effects = self._after_assignments(nodes)
        kept, pending = set(), list(roots)
        while pending:
            if (name := pending.pop()) in kept or name not in nodes:  # not a node, but a function's argument
                continue
            kept.add(name)
            for each in nodes[name].input:
                if not each.startswith("^"):
                    pending += [] if TensorRef.parse(each) in cuts else [_node_of(each)]
                elif each[1:] in effects or _is_pivot(nodes, each[1:]):
                    pending.append(each[1:])
        return kept

    def _after_assignments(self, nodes: Mapping[str, Any]) -> set[str]:
        found: set[str] = set()
        for name, node in nodes.items():  # TensorFlow writes a node after its inputs
            waits = node.op in ("NoOp", "Identity", "Merge") and any(_node_of(each) in found for each in node.input)
            if waits or self._assigns(node):
                found.add(name)
        return found

    def _assigns(self, node: Any) -> bool:
        bodies = (each for function in self._called(node) for each in function.node_def)
        return node.op in ASSIGNMENTS or any(map(self._assigns, bodies))

    def _called(self, node: Any) -> Iterator[Any]:
        names = [node.op, *(value.func.name for value in node.attr.values())]
        return (self._functions[name] for name in names if name in self._functions)

    def _nearest(self, name: str, kept: Collection[str]) -> list[str]:
        """Control edges from the closest ancestors that are kept."""
        found, seen, pending = [], set(), [_node_of(each) for each in self._nodes[name].input]
        while pending:
            if (node := self._nodes[pending.pop()]).name in seen or node.op.endswith(("Enter", "Exit", "Switch")):
                continue
            seen.add(node.name)
            if node.name in kept:
                found.append(f"^{node.name}")
            else:
                pending += map(_node_of, node.input)
        return found

    def _copied(self, original: Any, into: Any) -> Any:
        if original.op not in self._functions:
            _check_op(original)
        into.append(original)
        node = into[-1]
        node.device = ""
        for name in [name for name in node.attr if name.startswith("_")]:  # recorded shapes and placements
            del node.attr[name]
        for function in self._called(node):
            if all(each.signature.name != function.signature.name for each in self.result.library.function):
                self._keep_function(function)
        return node

    def _keep_function(self, original: Any) -> None:
        nodes = {node.name: node for node in original.node_def}
        assigning = self._after_assignments(nodes)
        kept = self._closure(nodes, [*map(_node_of, original.ret.values()), *assigning])
        function = self.result.library.function.add(signature=original.signature, ret=original.ret)
        function.control_ret.update({key: name for key, name in original.control_ret.items() if name in kept})
        function.signature.control_output[:] = list(function.control_ret)
        for name in (name for name in nodes if name in kept):
            node = self._copied(nodes[name], function.node_def)
            node.input[:] = [each for each in node.input if not each.startswith("^") or each[1:] in kept]


def has_definition(op: str) -> bool:
    return tensorflow("tensorflow.python.framework.op_def_registry").get(op) is not None


def _check_op(node: Any) -> None:
    op = node.op.removeprefix("Ref")
    if op.startswith("CudnnRNN"):
        raise CannotRun(f"TensorFlow runs {op} ({node.name}) on a GPU only")
    if op in SOURCES or not (is_translated(op) or op in _STRUCTURE):
        raise CannotRun(f"it would have to run {op} ({node.name}), and only ops that are translated are run")
    if not has_definition(node.op):
        raise CannotRun(f"the op {op} ({node.name}) has left TensorFlow")


def _is_pivot(nodes: Mapping[str, Any], name: str) -> bool:
    """Whether the node runs once in each step of a loop, or whenever a branch is taken."""
    if name not in nodes:
        return False
    makers = [nodes[each].op for each in map(_node_of, nodes[name].input) if each in nodes]
    return (nodes[name].op, makers[:1]) == ("Identity", ["Switch"]) or "NextIteration" in makers


def _node_of(name: str) -> str:
    return name.removeprefix("^").partition(":")[0]
