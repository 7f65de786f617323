"""Translates a live tf.function within another reader's model, on that reader's values."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._errors import Error, Unsupported
from ...schema import Value
from ...schema.base import NDArray
from ...schema.rewriter import substitute
from .assignments import without_assignments
from .candidates import untranslatable
from .cells.recognise import with_cells
from .facts import GraphFacts
from .files.framework import tensorflow
from .files.functions import inlined
from .graph import TensorRef, TfGraph, TfNode, all_inputs
from .loops.dispatch import translate_loop
from .ops import Result
from .pending import lowering
from .reading import Reading
from .scope import NoTranslator, Scope
from .state import declare_states, next_value, with_state_ports
from .variables import Variables


@dataclass(frozen=True)
class Delegate:
    """An IdentityN op whose results the other reader makes from these inputs, in place of the ops that lead to it."""

    inputs: Sequence[str]
    translate: Callable[[Sequence[Value]], Sequence[Value]]
    may_decline: bool  # if it raises Unsupported, those ops are translated after all


def translate_function(
    function: Any,
    inputs: Sequence[Value],
    delegates: Mapping[str, Delegate],
    states: list[tuple[Value, Value]],
    taken: Collection[Any],
) -> list[Value]:
    """The outputs of a concrete function.

    `states` are the model's state inputs and their next values, to which the function's own are added. `taken` are
    the variables in which delegates keep their state.
    """
    whole, variables = _graph_of(function, taken)
    graph = whole.with_nodes(
        replace(whole[name], inputs=tuple(map(TensorRef.parse, each.inputs))) for name, each in delegates.items()
    )
    given = {TensorRef.parse(tensor.name): value for tensor, value in zip(function.inputs, inputs)}
    roots = [TensorRef.parse(tensor.name) for tensor in function.outputs]
    graph, assigned = without_assignments(graph, roots, given, separate_updates=False)
    builder = max((value.builder for value in inputs), key=lambda each: each.depth)
    if assigned and builder.parent:
        raise Unsupported("the code of a cell assigns to a variable; return that value as one of its states")
    fetched = [*roots, *(each.next for each in assigned)]
    needed = graph.upstream(
        fetched, lambda node: (*node.inputs, *(whole[node.name].inputs if node.name in delegates else ())), given
    )
    reading = Reading(graph, variables, GraphFacts(), {each.node for each in needed}, builder=builder, given=given)
    earlier = len(states)
    own_states = declare_states(reading, assigned)
    scope = _Scope(reading, whole, delegates)
    try:
        outputs = [scope.value(root) for root in roots]
        updates = [next_value(scope, state) for state in own_states]
    except Unsupported as error:
        raise _explained(graph, graph.upstream(fetched, all_inputs, given), error) from None
    values = with_cells([*outputs, *(new for _, new in states[earlier:]), *updates])
    ports, values = with_state_ports(own_states, values, None)
    values = substitute(values, lowering)
    states[earlier:] = zip([*(old for old, _ in states[earlier:]), *ports], values[len(roots) :])
    return values[: len(roots)]


class _Scope(Scope):
    def __init__(self, reading: Reading, whole: TfGraph, delegates: Mapping[str, Delegate]) -> None:
        super().__init__(reading, translate_loop)
        self._whole, self._delegates = whole, delegates

    def evaluate(self, node: TfNode) -> Sequence[Result]:
        if node.name not in self._delegates:
            return super().evaluate(node)
        delegate, own = self._delegates[node.name], self._whole[node.name].inputs
        try:
            values = delegate.translate([self.value(each) for each in node.inputs])
            if len(values) != len(own):
                raise Error(f"{node.name}: the layer gives {len(own)} tensor(s), but its translation {len(values)}")
            return values
        except Unsupported as refusal:
            if not delegate.may_decline:
                raise
            try:
                return [self.value(each) for each in own]
            except Unsupported:
                raise refusal from None


class _LiveVariables(Variables):
    def __init__(self, graph: TfGraph, variables: Mapping[str, Any], taken: Collection[Any]) -> None:
        super().__init__(graph, None, ExitStack())
        self._variables, self._taken = variables, set(map(id, taken))

    def holds(self, node: TfNode) -> bool:
        return node.name in self._variables

    def value_of(self, node: TfNode) -> NDArray:
        variable = self._variables.get(node.name)
        if variable is None:
            raise Unsupported("the code uses a resource that is not a variable, such as a lookup table")
        if id(variable) in self._taken:
            raise Unsupported("the code uses a stateful layer's states itself; pass them as initial_state instead")
        array = np.asarray(variable.numpy())
        return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def _graph_of(function: Any, taken: Collection[Any]) -> tuple[TfGraph, Variables]:
    """What the function has captured becomes constants and variables, as in a saved graph."""
    graph_def = function.graph.as_graph_def()
    nodes = {node.name: node for node in graph_def.node}
    by_handle = {id(variable.handle): variable for variable in function.graph.variables}
    variables = {}
    for outside, inside in function.graph.captures:
        node = nodes[inside.op.name]
        if node.op != "Placeholder":
            continue
        if outside.dtype.name != "resource":
            node.op = "Const"
            node.attr["value"].tensor.CopyFrom(tensorflow().make_tensor_proto(outside))
            continue
        node.op = "VarHandleOp"
        if (variable := by_handle.get(id(outside))) is not None:
            node.attr["dtype"].type = variable.dtype.as_datatype_enum
            variables[node.name] = variable
    graph = TfGraph(inlined(graph_def), "function")
    return graph, _LiveVariables(graph, variables, taken)


def _explained(graph: TfGraph, needed: list[TensorRef], error: Unsupported) -> Unsupported:
    """In place of advice that is meant for a saved graph."""
    if drawing := next((each.node for each in needed if "Random" in graph[each].op), None):
        return Unsupported(
            f"{drawing}: the code draws random numbers at inference, which an engine does not do. Name a layer before "
            f"it in outputs=[...], or describe its layer without the noise in layers={{name: translate}}"
        )
    unknown = {node.op: node.name for node in reversed(untranslatable(graph, needed)) if node.op != "Placeholder"}
    if not unknown or not isinstance(error, NoTranslator):
        return error
    listed = ", ".join(f"{op} ({name})" for op, name in reversed(unknown.items()))
    return Unsupported(
        f"these TensorFlow ops have no translation: {listed}. Describe their layer with layers={{name: translate}}, "
        "or cut it off with inputs=[...] or outputs=[...]"
    )
