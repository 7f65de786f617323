"""Recovers while loops and conditionals from the Switch and Merge ops that TensorFlow 1 writes them in."""

from dataclasses import dataclass

from ..._errors import Error
from .graph import IDENTITIES, TensorRef, TfGraph, TfNode, is_gradient

CONTROL_FLOW_OPS = frozenset({"Enter", "Merge", "Switch", "LoopCond", "NextIteration", "Exit"})
PASS_THROUGH = IDENTITIES | {"Switch", "Enter"}


@dataclass(frozen=True)
class LoopVariable:
    merge: str
    initial: TensorRef  # outside the loop
    next: TensorRef
    exits: tuple[str, ...]


@dataclass(frozen=True)
class Frame:
    name: str
    condition: TensorRef
    variables: tuple[LoopVariable, ...]


def frame_of(graph: TfGraph, exit_node: TfNode) -> Frame:
    loop_condition = graph[graph[exit_node.input(0)].input(1)]
    exits_by_merge = {
        switch.input(0).node: tuple(node.name for node in graph.consumers[switch.name] if node.op == "Exit")
        for switch in graph.consumers[loop_condition.name]
        if switch.op == "Switch"
    }
    # Freezing drops the Switch of a variable that only the condition reads, such as a beam search's `finished`.
    tested = graph.upstream(loop_condition.inputs, lambda node: () if node.op in CONTROL_FLOW_OPS else node.inputs)
    for tensor in tested:
        if is_loop_merge(graph, graph[tensor]):
            exits_by_merge.setdefault(tensor.node, ())
    variables = []
    for name, exits in exits_by_merge.items():
        merge = graph[TensorRef(name)]
        ends = {graph[tensor].op: graph[tensor] for tensor in merge.inputs}
        if loop_condition.op != "LoopCond" or merge.op != "Merge" or ends.keys() != {"Enter", "NextIteration"}:
            raise Error(f"the while loop of {exit_node.name!r} is not whole; the file is damaged")
        variables.append(LoopVariable(merge.name, ends["Enter"].input(0), ends["NextIteration"].input(0), exits))
    if not any(exit_node.name in variable.exits for variable in variables):
        raise Error(f"{exit_node.name!r} leaves no while loop; the file is damaged")
    return Frame(scope_of(loop_condition.name), loop_condition.input(0), tuple(variables))


def lengthening(graph: TfGraph, variable: LoopVariable) -> TfNode | None:
    """The op by which each step joins something to the end of the variable."""
    node = graph.behind(variable.next)
    return node if node.op == "ConcatV2" and graph.behind(node.input(0), PASS_THROUGH).name == variable.merge else None


def is_array_flow(graph: TfGraph, variable: LoopVariable) -> bool:
    """Whether the variable starts as the flow of a new TensorArray, which is a float that means nothing."""
    return graph.behind(variable.initial, PASS_THROUGH).op in ("TensorArrayV2", "TensorArrayV3")


def frames(graph: TfGraph) -> list[Frame]:
    """The loops of the forward pass, in the graph's order."""
    exits = (node for node in graph.nodes.values() if node.op == "Exit" and not is_gradient(node))
    return list(dict.fromkeys(frame_of(graph, node) for node in exits))


def is_loop_merge(graph: TfGraph, node: TfNode) -> bool:
    return node.op == "Merge" and any(graph[tensor].op == "NextIteration" for tensor in node.inputs)


def branches(graph: TfGraph, merge: TfNode) -> tuple[TensorRef, TensorRef, TensorRef]:
    """The predicate of a conditional, its result when that is false, and its result when it is true."""
    guards = [guard for tensor in merge.inputs if (guard := guard_of(graph, tensor))]
    predicates = {graph.behind(predicate).name for predicate, _ in guards}
    if sorted(side for _, side in guards) != [0, 1] or len(predicates) != 1 or len(merge.inputs) != 2:
        raise Error(f"{merge.name!r} does not join the two branches of one tf.cond")
    results = {side: tensor for (_, side), tensor in zip(guards, merge.inputs)}
    return guards[0][0], results[0], results[1]


def scope_of(name: str) -> str:
    return name.rpartition("/")[0] or name


def guard_of(graph: TfGraph, tensor: TensorRef) -> tuple[TensorRef, int] | None:
    """The predicate and the side of the innermost conditional that a tensor is made in, if there is one."""
    nested = 0  # conditionals that the walk has entered through their Merge, and must leave through their Switch
    for _ in graph.nodes:
        node = graph[tensor]
        if node.op == "Switch" and graph[node.input(1)].op != "LoopCond":
            if not nested:
                return node.input(1), tensor.port
            nested -= 1
            tensor = node.input(1)
        elif is_loop_merge(graph, node):
            tensor = next((each for each in node.inputs if graph[each].op == "Enter"), tensor)
        elif node.inputs or node.controls:
            nested += node.op == "Merge"
            tensor = _guarded_input(graph, node)
        else:
            break
    return None


def _guarded_input(graph: TfGraph, node: TfNode) -> TensorRef:
    """An op with no input from its own branch is tied to the branch by a control edge from the pivot."""
    pivots = [name for name in node.controls if graph[name].op == "Identity" and _reads_switch(graph, name)]
    return TensorRef(pivots[0]) if pivots else node.inputs[0] if node.inputs else TensorRef(node.controls[0])


def _reads_switch(graph: TfGraph, name: str) -> bool:
    return graph[graph[name].input(0)].op == "Switch"
