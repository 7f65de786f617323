"""Writes out While and If ops, whose bodies are functions, as the Switch and Merge ops of older graphs.

TensorFlow 1.15 makes them on request, and tf.compat.v1 under TensorFlow 2 by default.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...._errors import Error
from ...._limits import MAX_NESTING, MAX_NODES, check_limit
from ..graph import TensorRef
from .framework import tensorflow

_LOOPS, _CONDITIONALS = ("While", "StatelessWhile"), ("If", "StatelessIf")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_CALL_SCOPE = re.compile(r"(Stateful)?PartitionedCall(_\d+)?/call/")
_ASSIGNING = ("Assign", "ResourceScatter", "ResourceStridedSliceAssign")
_VARIABLE_ACCESS = (*_ASSIGNING, "ReadVariableOp", "ResourceGather")


@dataclass
class _Node:
    """What TfGraph reads of a NodeDef."""

    name: str
    op: str
    input: Sequence[str]
    attr: Mapping[str, Any] = field(default_factory=dict)


def inlined(graph_def: Any, without: Collection[str] = ()) -> Sequence[Any]:
    """The graph's nodes, but for the calls that `without` names."""
    if not any(node.op in (*_LOOPS, *_CONDITIONALS, *_CALLS) for node in graph_def.node):
        return list(graph_def.node)
    inliner = _Inliner({function.signature.name: function for function in graph_def.library.function})
    try:
        for node in graph_def.node:
            if node.name not in without or node.op not in _CALLS:
                inliner.add(_Node(node.name, node.op, list(node.input), node.attr), depth=0)
    except (LookupError, ValueError) as error:
        raise Error(
            f"a function of the graph does not fit the op that calls it ({error}); the file is damaged"
        ) from None
    return inliner.finished()


def with_short_names(nodes: Sequence[Any]) -> list[Any]:
    """Without the scopes of the calls that were written out, where that leaves a name of its own."""
    taken, short = {node.name for node in nodes}, dict[str, str]()
    for node in nodes:
        if (name := _CALL_SCOPE.sub("", node.name)) not in taken:
            taken.add(short.setdefault(node.name, name))

    def renamed(tensor: str) -> str:
        return re.sub(r"[^:^]+", lambda found: short.get(found[0], found[0]), tensor, count=1)

    return [_Node(renamed(node.name), node.op, list(map(renamed, node.input)), node.attr) for node in nodes]


class _Inliner:
    def __init__(self, functions: Mapping[str, Any]) -> None:
        self._functions = functions
        self._nodes: list[_Node] = []
        self._moved: dict[TensorRef, str] = {}  # an output of an op that was written out -> what gives it now

    def add(self, node: _Node, depth: int) -> None:
        check_limit("the nesting of functions", depth, MAX_NESTING)
        check_limit("the number of nodes", len(self._nodes), MAX_NODES)
        inputs = [name for name in node.input if not name.startswith("^")]
        first = len(self._nodes)
        if node.op in _LOOPS:
            results = self._loop(node, inputs, depth)
        elif node.op in _CONDITIONALS:
            results = self._conditional(node, inputs, depth)
        elif node.op in _CALLS:
            results = self._call(self._function(node, "f"), f"{node.name}/call", inputs, depth)
        else:
            self._nodes.append(node)
            return
        # A function's variables are read and assigned after its call's control inputs, and before its results are used.
        inner = self._nodes[first:]
        for each in inner:
            if each.op.startswith(_VARIABLE_ACCESS):
                each.input = [*each.input, *(name for name in node.input if name.startswith("^"))]
        done = self._new(node.name, "NoOp", *(f"^{each.name}" for each in inner if each.op.startswith(_ASSIGNING)))
        for port, result in enumerate(results):
            name = f"{node.name}/result_{port}"
            self._moved[TensorRef(node.name, port)] = self._new(name, "Identity", result, f"^{done}")

    def finished(self) -> list[_Node]:
        for node in self._nodes:
            node.input = [self._moved.get(TensorRef.parse(name), name) for name in node.input]
        return self._nodes

    def _new(self, name: str, op: str, *inputs: str) -> str:
        self._nodes.append(_Node(name, op, inputs))
        return name

    def _function(self, node: _Node, attribute: str) -> Any:
        return self._functions[node.attr[attribute].func.name]

    def _call(self, function: Any, scope: str, arguments: Sequence[str], depth: int) -> list[str]:
        names = dict(zip((each.name for each in function.signature.input_arg), arguments, strict=True))
        makers = {node.name: node for node in function.node_def}

        def outside(name: str) -> str:
            """A function names a tensor "argument" or "node:output:index"."""
            maker, *output = name.split(":")
            return f"{scope}/{maker}:{_port(makers[maker], *output)}" if output else names[name]

        for node in function.node_def:
            inputs = [outside(name) for name in node.input if not name.startswith("^")]
            controls = [f"^{scope}/{name[1:]}" for name in node.input if name.startswith("^") and name[1:] in makers]
            self.add(_Node(f"{scope}/{node.name}", node.op, inputs + controls, node.attr), depth + 1)
        return [outside(function.ret[each.name]) for each in function.signature.output_arg]

    def _conditional(self, node: _Node, inputs: Sequence[str], depth: int) -> list[str]:
        predicate, *arguments = inputs
        sides = []
        for side, branch in enumerate(("else_branch", "then_branch")):
            scope = f"{node.name}/{branch}"
            function = self._function(node, branch)
            guarded = [
                f"{self._new(f'{scope}/argument_{n}', 'Switch', name, predicate)}:{side}"
                for n, name in enumerate(arguments)
            ]
            results = enumerate(self._call(function, scope, guarded, depth))
            sides.append(
                [f"{self._new(f'{scope}/Switch_{n}', 'Switch', each, predicate)}:{side}" for n, each in results]
            )
        return [self._new(f"{node.name}/Merge_{n}", "Merge", *pair) for n, pair in enumerate(zip(*sides, strict=True))]

    def _loop(self, node: _Node, inputs: Sequence[str], depth: int) -> list[str]:
        def part(op: str, index: int, *sources: str) -> str:
            return self._new(f"{node.name}/{op}_{index}", op, *sources)

        body, condition = self._function(node, "body"), f"{node.name}/LoopCond"
        before = [part("Enter", index, each) for index, each in enumerate(inputs)]
        during, after = list(before), list(inputs)
        changing = [index for index in range(len(inputs)) if not _passes_on(body, index)]
        for index in changing:
            before[index] = part("Merge", index, before[index], f"{node.name}/NextIteration_{index}")
            switch = part("Switch", index, before[index], condition)
            during[index], after[index] = f"{switch}:1", part("Exit", index, switch)
        self._new(condition, "LoopCond", *self._call(self._function(node, "cond"), f"{node.name}/test", before, depth))
        results = self._call(body, f"{node.name}/step", during, depth)
        for index in changing:
            part("NextIteration", index, results[index])
        return after


def _passes_on(body: Any, index: int) -> bool:
    """Whatever a loop only reads, such as its weights, is a variable that each step returns as it is."""
    identities = {f"{node.name}:output:0": node.input[0] for node in body.node_def if node.op == "Identity"}
    result = body.ret[body.signature.output_arg[index].name]
    while result in identities:
        result = identities.pop(result)
    return bool(result == body.signature.input_arg[index].name)


def _port(node: Any, output: str, index: str = "0") -> int:
    definition = tensorflow("tensorflow.python.framework.op_def_registry").get(node.op)
    if definition is None:
        return int(index)
    earlier = definition.output_arg[: [each.name for each in definition.output_arg].index(output)]
    return sum(int(node.attr[each.number_attr].i) if each.number_attr else 1 for each in earlier) + int(index)
