"""Finds where the numbers of a model begin behind a front end, and where they end before an id-to-string table."""

import re
from collections.abc import Collection, Iterable, Sequence

from ..control_flow import CONTROL_FLOW_OPS, PASS_THROUGH
from ..declared import dense_feature_index, describe, entries_of, shape_of, type_name
from ..graph import (
    LAYER_OPS,
    PIPELINE_OPS,
    SHAPE_OPS,
    SOURCES,
    VARIABLE_OPS,
    TensorRef,
    TfGraph,
    TfNode,
    all_inputs,
    entry_inputs,
    made_by,
    reads_entries,
)
from ..ops import TRANSLATORS

# An engine cannot start at a sparse tensor, or inside a loop.
_NO_PLACE_TO_START = ("Sparse", "Ragged", "Exit", "TensorArrayGather", "TensorListStack")


def is_translated(op: str) -> bool:
    return op in TRANSLATORS or op in SOURCES or op in CONTROL_FLOW_OPS


def is_numeric(graph: TfGraph, tensor: TensorRef) -> bool:
    """False of strings, and of the handles of tables, queues and iterators."""
    name = type_name(graph, tensor)
    if name not in ("string", "resource", "variant"):
        return True
    maker = graph.behind(tensor, PASS_THROUGH | {"Merge", "NextIteration"})
    if name == "string":  # early releases used strings as handles too
        return maker.op in ("TensorArray", "TensorArrayV2")
    return maker.op in TRANSLATORS or maker.op == "Exit"


def reads_text(graph: TfGraph, node: TfNode) -> bool:
    return not all(is_numeric(graph, each) for each in all_inputs(node))


def from_data(graph: TfGraph, tensors: Iterable[TensorRef], fed: Collection[TensorRef]) -> set[str]:
    """The nodes whose entries depend on the sources among the tensors."""
    return graph.downstream(
        (each.node for each in tensors if graph[each].op in SOURCES and each not in fed), reads_entries
    )


def behind_front_end(
    graph: TfGraph,
    reached: Sequence[TensorRef],
    cuts: Collection[TensorRef],
    fed: Collection[TensorRef],
    *,
    any_op: bool,
) -> list[TensorRef]:
    """The first tensors from which on all is numbers and translated ops, as far as that comes before the weights.

    A front end begins at text or, with `any_op`, at any op that has no translation.
    """
    names = {each.node for each in reached if each not in cuts}
    data = from_data(graph, reached, fed) | graph.downstream(
        (each.node for each in cuts if each not in fed), reads_entries
    )
    early = (names & data) - graph.downstream(name for name in names if _holds_weights(graph, graph[name]))
    starts = {
        name
        for name in early
        if _begins_front_end(graph, graph[name], data) or (any_op and not is_translated(graph[name].op))
    }
    columns = {name for name in names & data if is_of_feature_columns(name)}
    if any_op and not all(is_translated(graph[name].op) for name in columns - early):
        early, starts = early | columns, starts | columns  # with their embeddings, which take sparse ids
    if not starts:
        return []
    later = graph.downstream(starts, lambda node: node.name in early)
    starts |= {name for name in later if _belongs_in_front(graph, graph[name])}
    front = {each.node for each in graph.upstream(map(TensorRef, starts), all_inputs, cuts)} & later
    handed_over = (each for name in names - front for each in all_inputs(graph[name]) if each.node in front)
    found = {each for each in handed_over if each.node in front and is_numeric(graph, each)}
    return sorted(
        {_with_a_shape(graph, each, names, any_op) for each in found}, key=lambda each: (graph[each].position, each)
    )


def is_of_feature_columns(name: str) -> bool:
    return bool(re.search(r"(^|/)(sequence_)?input_layer(_\d+)?/", name))


def _begins_front_end(graph: TfGraph, node: TfNode, data: Collection[str]) -> bool:
    """Besides text, that is a window that a queue moves over a corpus in the graph, as in the PTB tutorial."""
    is_window = node.op in ("StridedSlice", "Slice") and node.input(0).node not in data
    queued = is_window and any(graph[each].op in PIPELINE_OPS for each in graph.upstream(node.inputs[1:], entry_inputs))
    return queued or reads_text(graph, node)


def _holds_weights(graph: TfGraph, node: TfNode) -> bool:
    is_frozen_variable = node.op == "Const" and f"{node.name}/read" in graph.nodes
    return node.op in VARIABLE_OPS or is_frozen_variable or (node.op != "Exit" and bool(LAYER_OPS.fullmatch(node.op)))


def _belongs_in_front(graph: TfGraph, node: TfNode) -> bool:
    return not is_translated(node.op) or node.op.startswith(_NO_PLACE_TO_START) or picks_hash_bucket(graph, node)


def picks_hash_bucket(graph: TfGraph, node: TfNode) -> bool:
    """Whether it is the last op of a lookup in a table that has buckets for unknown words."""
    if node.op not in ("Select", "SelectV2"):
        return False
    return graph.behind(node.input(2), ("Add", "AddV2")).op.startswith("StringToHashBucket")


def _with_a_shape(graph: TfGraph, tensor: TensorRef, names: Collection[str], always: bool) -> TensorRef:
    """The tensor as the graph next reshapes it, if that tells more of its shape."""
    best = tensor
    for _ in graph.nodes:
        readers = [node for node in graph.consumers[tensor.node] if node.name in names and tensor in node.inputs]
        if len(readers) != 1 or readers[0].op not in ("Reshape", "Identity") or readers[0].inputs[0] != tensor:
            break
        tensor = TensorRef(readers[0].name)
        old, new = shape_of(graph, best), shape_of(graph, tensor)
        if new is not None and (always or old is None or new.count(None) < old.count(None)):
            best = tensor
    return best


def shape_lenders(
    graph: TfGraph, reached: Sequence[TensorRef], cuts: Collection[TensorRef], fed: Collection[TensorRef]
) -> list[TensorRef]:
    """The strings from a source whose shape the model reads."""
    readers = (graph[each] for each in reached if each not in cuts and graph[each].op in SHAPE_OPS)
    texts = list(dict.fromkeys(each for node in readers for each in node.inputs if not is_numeric(graph, each)))
    data = from_data(graph, graph.upstream(texts, all_inputs), fed)
    return [each for each in texts if each.node in data]


def before_back_end(graph: TfGraph, output: TensorRef) -> list[TensorRef]:
    """The numbers that a string output is made from. There are none if it only lists the names of the classes."""
    if is_numeric(graph, output):
        return [output]

    def follow(node: TfNode) -> Sequence[TensorRef]:
        return entry_inputs(node) if not is_numeric(graph, TensorRef(node.name)) else ()

    numbers = [each for each in graph.upstream([output], follow) if is_numeric(graph, each)]
    computed = from_data(graph, graph.upstream(numbers, entry_inputs), ())
    return [_before_widening(graph, each) for each in numbers if each.node in computed]


def _before_widening(graph: TfGraph, ids: TensorRef) -> TensorRef:
    """A table needs its keys cast to int64."""
    before = made_by(graph, ids, ("Cast",))
    return before if type_name(graph, before) == "int32" else ids


def where_cut(graph: TfGraph, tensor: TensorRef) -> str | None:
    """A sentence for the model's notes. None for a placeholder."""
    node = graph[tensor]
    if node.op in SOURCES and node.op not in PIPELINE_OPS:
        return None
    what = f"its {node.op} op"
    if node.op.startswith("ParseExample") and (key := _feature_key(graph, node, tensor.port)):
        what = f"the parsing of the feature {key!r}"
    return f"the graph was cut behind {what}: {describe(graph, tensor)} is an input, and what comes before is left out"


def _feature_key(graph: TfGraph, parse: TfNode, port: int) -> str | None:
    if (index := dense_feature_index(parse, port)) < 0:
        return None
    is_v2 = parse.op == "ParseExampleV2"  # it has all the keys in one input
    keys = graph[parse.input(3 if is_v2 else 2 + len(parse.attr("sparse_types", [])) + index)]
    if keys.op != "Const":
        return None
    return bytes(entries_of(keys.attr("value")).ravel()[index if is_v2 else 0]).decode(errors="replace")
