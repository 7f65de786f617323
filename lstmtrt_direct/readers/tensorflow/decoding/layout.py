"""Finds the decoders of a graph and tells their kinds, from its ops alone."""

from dataclasses import dataclass
from enum import Enum

from ...._errors import Unsupported
from ..control_flow import PASS_THROUGH, Frame, LoopVariable, frames
from ..graph import TensorRef, TfGraph, TfNode, entry_inputs

LOOKUPS = ("Gather", "GatherV2", "ResourceGather")


class Kind(Enum):
    TEACHER_FORCED = "teacher-forced"
    GREEDY = "greedy"
    BEAM = "beam search"


@dataclass(frozen=True)
class Decoder:
    frame: Frame
    kind: Kind
    finished: LoopVariable


def decoders(graph: TfGraph) -> list[Decoder]:
    return [decoder for frame in frames(graph) if (decoder := decoder_of(graph, frame))]


def decoder_of(graph: TfGraph, frame: Frame) -> Decoder | None:
    """A decoder's loop runs while `not all(finished)`."""
    tests = graph.upstream(
        [frame.condition], lambda node: node.inputs if node.op in ("LogicalAnd", "LogicalNot") else ()
    )
    tested = {graph.behind(graph[test].input(0)).name for test in tests if graph[test].op == "All"}
    finished = next((variable for variable in frame.variables if variable.merge in tested), None)
    if finished is None:
        return None
    if any(teacher_read(graph, variable) for variable in frame.variables):
        return Decoder(frame, Kind.TEACHER_FORCED, finished)
    is_beam = any(graph[tensor].op == "TopKV2" for tensor in within_step(graph, finished.next))
    return Decoder(frame, Kind.BEAM if is_beam else Kind.GREEDY, finished)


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
        if (node := graph[each]).op in (*LOOKUPS, "OneHot"):
            return node, node.input(0 if node.op == "OneHot" else 1)
    raise Unsupported("the decoder's inputs must be token ids that go through an embedding")


def collected(graph: TfGraph, variable: LoopVariable) -> TensorRef | None:
    """The stacked tensor that a TensorArray variable becomes after its loop."""
    readers = (node for name in variable.exits for node in graph.consumers[name])
    return next((TensorRef(node.name) for node in readers if node.op.startswith("TensorArrayGather")), None)
