"""Puts numbers in the place of ops on constant strings, from the stated facts where a vocabulary is missing."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from ...._errors import Error, Unsupported
from ....schema.base import NDArray, stored
from ..control_flow import PASS_THROUGH
from ..decoding.layout import EMBEDDINGS, Decoder, Kind, decoders, within_step
from ..facts import GraphFacts
from ..graph import TensorRef, TfGraph, TfNode
from .constants import Constants, Unknown, as_text
from .ends import is_numeric, picks_hash_bucket, reads_text

_COPYING = PASS_THROUGH | {"Cast", "Reshape", "ExpandDims", "Squeeze"}
_SPREADING = _COPYING | {"Fill", "Tile", "Mul", "Pack", "BroadcastTo"}

Reach = Callable[[Collection[TensorRef]], Sequence[TensorRef]]  # from further cuts to what the outputs then need


def folded(graph: TfGraph, constants: Constants, facts: GraphFacts, reach: Reach) -> dict[TensorRef, NDArray]:
    """The values of the numeric tensors that are made from constant strings and tables."""
    values: dict[TensorRef, NDArray] = {}
    unknown: dict[TensorRef, Unknown] = {}
    for tensor in reach(()):
        if reads_text(graph, graph[tensor]) and is_numeric(graph, tensor):
            try:
                values[tensor] = stored(constants.value(tensor))
            except Unknown as reason:
                unknown[tensor] = reason
            except Unsupported:  # it depends on data, or is reported with the other ops that have no translation
                continue
    if not unknown:
        return values
    roles = _roles(graph, unknown.keys())
    for tensor, role in roles.items():
        if (token := getattr(facts, role)) is not None:
            shape = constants.value(graph[tensor].input(1)).shape
            values[_last_op_of_lookup(graph, tensor)] = stored(np.full(shape, token))
            constants.notes.append(f"{_key(graph, constants, tensor)} was taken to be {role}, {token}")
    results = {_last_op_of_lookup(graph, each) for each in unknown} - values.keys()
    needed = set(reach({*values, *results})) & results
    if missing := [each for each in unknown if _last_op_of_lookup(graph, each) in needed]:
        steps = [_remedy(graph, constants, each, roles.get(each)) for each in missing]
        raise Error(
            f"the graph looks up constants in a table, but {unknown[missing[0]]}. Put the vocabulary beside the "
            f"model, or state {' and '.join(dict.fromkeys(steps))}"
        )
    return values


def _remedy(graph: TfGraph, constants: Constants, tensor: TensorRef, role: str | None) -> str:
    if role:
        return f"the fact {role} (the id of {_key(graph, constants, tensor)})"
    is_size = graph[tensor].op.startswith("LookupTableSize")
    meaning = "the size of the table" if is_size else f"the id of {_key(graph, constants, tensor)}"
    return f"{meaning} in the fact feeds, for {str(_last_op_of_lookup(graph, tensor))!r}"


def _key(graph: TfGraph, constants: Constants, lookup: TensorRef) -> str:
    return ", ".join(repr(as_text(key)) for key in constants.value(graph[lookup].inputs[1]).flat[:4])


def _last_op_of_lookup(graph: TfGraph, tensor: TensorRef) -> TensorRef:
    choices = (node for node in graph.consumers[tensor.node] if picks_hash_bucket(graph, node))
    return next((TensorRef(node.name) for node in choices), tensor)


def _roles(graph: TfGraph, tensors: Collection[TensorRef]) -> dict[TensorRef, str]:
    """The lookups that give a decoder its start token or its end token."""
    free = [decoder for decoder in decoders(graph) if decoder.kind is not Kind.TEACHER_FORCED]
    first_inputs = {node.name for decoder in free for node in _first_embeddings(graph, decoder)}
    end_tests = {node.name for decoder in free for node in _end_tests(graph, decoder)}

    def reaches(tensor: TensorRef, ops: Collection[str], targets: set[str]) -> bool:
        start = _last_op_of_lookup(graph, tensor).node
        copies = graph.downstream([start], lambda node: node.op in ops)
        return any(node.name in targets for name in copies for node in graph.consumers[name])

    lookups = [each for each in tensors if graph[each].op.startswith("LookupTableFind")]
    tests: Mapping[str, tuple[Collection[str], set[str]]] = {
        "start_token": (_SPREADING, first_inputs),
        "end_token": (_COPYING, end_tests),
    }
    return {each: role for role, test in tests.items() for each in lookups if reaches(each, *test)}


def _first_embeddings(graph: TfGraph, decoder: Decoder) -> list[TfNode]:
    firsts = (graph.behind(variable.initial, _COPYING) for variable in decoder.frame.variables)
    return [node for node in firsts if node.op in EMBEDDINGS]


def _end_tests(graph: TfGraph, decoder: Decoder) -> list[TfNode]:
    joins = (graph[each] for each in within_step(graph, decoder.finished.next) if graph[each].op == "LogicalOr")
    return [test for join in joins for each in join.inputs if (test := graph.behind(each)).op == "Equal"]
