"""Finds the decoders of a graph and tells their kinds, from its ops alone."""

from dataclasses import dataclass
from enum import Enum

from ...._errors import Unsupported
from ..control_flow import PASS_THROUGH, Frame, LoopVariable, frames
from ..graph import TensorRef, TfGraph, TfNode, entry_inputs

LOOKUPS = ("Gather", "GatherV2", "ResourceGather")
STITCHES = ("DynamicStitch", "ParallelDynamicStitch")  # the last op of a lookup in a partitioned table
EMBEDDINGS = (*LOOKUPS, *STITCHES, "OneHot")


class Kind(Enum):
    TEACHER_FORCED = "teacher-forced"
    GREEDY = "greedy"
    BEAM = "beam search"


@dataclass(frozen=True)
class Decoder:
    frame: Frame
    kind: Kind
    finished: LoopVariable
    is_of_tokens: bool  # unlike raw_rnn over a sequence, and a decoder that feeds real values back


def decoders(graph: TfGraph, *, is_asked_for: bool = False) -> list[Decoder]:
    """Any loop that is fed a sequence may be a teacher-forced decoder, if the facts ask for one."""
    found = [decoder for frame in frames(graph) if (decoder := decoder_of(graph, frame))]
    return [each for each in found if each.is_of_tokens or (is_asked_for and each.kind is Kind.TEACHER_FORCED)]


def decoder_of(graph: TfGraph, frame: Frame) -> Decoder | None:
    """A decoder's loop runs while `not all(finished)`."""
    tests = graph.upstream(
        [frame.condition], lambda node: node.inputs if node.op in ("LogicalAnd", "LogicalNot") else ()
    )
    tested = {graph.behind(graph[test].input(0)).name for test in tests if graph[test].op == "All"}
    finished = next((variable for variable in frame.variables if variable.merge in tested), None)
    if finished is None:
        return None
    if reads := [read for variable in frame.variables if (read := teacher_read(graph, variable))]:
        is_embedded = any(graph[each].op in EMBEDDINGS for each in graph.upstream(reads[0].inputs, entry_inputs))
        return Decoder(frame, Kind.TEACHER_FORCED, finished, is_embedded and not _is_raw_rnn(graph, frame))
    deciding = {graph[tensor].op for tensor in within_step(graph, finished.next)}
    kind = Kind.BEAM if "TopKV2" in deciding else Kind.GREEDY
    return Decoder(frame, kind, finished, bool(deciding & {"TopKV2", "ArgMax", "Multinomial"}))


def _is_raw_rnn(graph: TfGraph, frame: Frame) -> bool:
    """Its loop is laid out as that of dynamic_decode is, but it names its TensorArrays."""
    return any("/rnn_output_" in f"/{graph.behind(variable.initial).name}" for variable in frame.variables)


def within_step(graph: TfGraph, tensor: TensorRef) -> list[TensorRef]:
    return graph.upstream([tensor], lambda node: () if node.op in ("Enter", "NextIteration") else entry_inputs(node))


def teacher_read(graph: TfGraph, variable: LoopVariable) -> TfNode | None:
    """The op that reads the first of the teacher's inputs, if that is what the variable starts as."""
    merge = graph.behind(variable.initial)
    sides = (graph.behind(tensor) for tensor in merge.inputs) if merge.op == "Merge" else ()
    return next((node for node in sides if node.op.startswith("TensorArrayRead")), None)


def lookup_before(graph: TfGraph, tensor: TensorRef) -> tuple[TfNode, TensorRef]:
    """The nearest op that embeds token ids on the way to a tensor, and those ids."""

    def follow(node: TfNode) -> tuple[TensorRef, ...]:
        return node.inputs[:1] if node.op in (*PASS_THROUGH, "Reshape", "Transpose") else entry_inputs(node)

    for each in graph.upstream([tensor], follow):
        if (node := graph[each]).op in STITCHES:
            return node, _partitioned_ids(graph, node)
        if node.op in EMBEDDINGS:
            return node, node.input(0 if node.op == "OneHot" else 1)
    raise Unsupported("the decoder's inputs must be token ids that go through an embedding")


def tables_of(graph: TfGraph, lookup: TfNode) -> list[TensorRef]:
    """The table that a lookup reads, or its parts."""
    parts = [graph.behind(each) for each in lookup.inputs[len(lookup.inputs) // 2 :]]
    return [part.input(0) for part in (parts if lookup.op in STITCHES else [lookup])]


def _partitioned_ids(graph: TfGraph, stitch: TfNode) -> TensorRef:
    """embedding_lookup flattens the ids, and works out the part of each."""
    owners = graph[stitch.input(0)].input(1)
    return graph.behind(owners, ("Cast", "FloorMod", "FloorDiv", "Maximum")).input(0)


def collected(graph: TfGraph, variable: LoopVariable) -> TensorRef | None:
    """The stacked tensor that a TensorArray variable becomes after its loop."""
    readers = (node for name in variable.exits for node in graph.consumers[name])
    return next((TensorRef(node.name) for node in readers if node.op.startswith("TensorArrayGather")), None)
