"""Decides where a graph is cut: at the tensors that the user names, or else at those that leave no doubt."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..._errors import Error
from ...schema.base import NDArray
from ..request import Request
from .assignments import StateVariable, without_assignments
from .candidates import is_training_graph, output_candidates, sources_among
from .declared import describe
from .decoding.layout import Decoder, Kind, decoders
from .decoding.outputs import named_outputs
from .decoding.teacher import OUTPUTS, Teacher, encoder_tensors, teacher_of
from .facts import GraphFacts
from .feeds import feeds_of
from .graph import TensorRef, TfGraph, all_inputs

_DECODED = ("ids", "lengths")


@dataclass(frozen=True)
class Endpoints:
    graph: TfGraph  # with no assignments
    inputs: tuple[TensorRef, ...]
    outputs: tuple[tuple[str, TensorRef | None], ...]  # with no tensor, it is an output of the teacher's decoder
    feeds: dict[TensorRef, NDArray]
    teacher: Teacher | None
    states: list[StateVariable]
    needed: list[TensorRef]  # all that the outputs may depend on, short of the inputs and the feeds


def endpoints_of(graph: TfGraph, request: Request, facts: GraphFacts) -> Endpoints:
    signature, feeds = graph.signature, feeds_of(graph, facts)
    named = [graph.tensor(name, signature.inputs if signature else None) for name in request.inputs or ()]
    if repeated := [each for each in named if each in feeds or named.count(each) > 1]:
        raise Error(f"{str(repeated[0])!r} is named twice among the inputs and the feeds")
    offered = [each for each in signature.inputs.values() if each not in feeds] if signature and not named else []
    cuts = {*named, *offered, *feeds}
    decoder = _chosen_decoder(graph, facts) if _asks_for_decoder(graph, request.outputs, facts) else None
    taught = decoder if decoder and decoder.kind is Kind.TEACHER_FORCED else None
    outputs = _outputs(graph, request.outputs, decoder, facts)
    teacher = teacher_of(graph, taught, feeds) if taught else None
    roots = [tensor for _, tensor in outputs if tensor is not None]
    fetched = [*roots, teacher.logits] if teacher else roots
    graph, states = without_assignments(graph, fetched, cuts, separate_updates=facts.stateful is not False)
    roots += [state.next for state in states]
    reached = graph.upstream(roots, all_inputs, cuts) + (encoder_tensors(graph, teacher, cuts) if teacher else [])
    inferred = {*sources_among(graph, reached), *(each for each in offered if each in reached)} - feeds.keys()
    inputs = named or sorted(inferred, key=lambda each: (graph[each].position, each))
    if not inputs:
        raise Error("the outputs depend on no placeholder; name the tensors at which data enters as inputs")
    needed = [each for each in reached if each not in cuts]
    return Endpoints(graph, tuple(inputs), outputs, feeds, teacher, states, needed)


def _asks_for_decoder(graph: TfGraph, names: Sequence[str] | None, facts: GraphFacts) -> bool:
    """Whether the outputs are to be a decoder's own, "ids" and the like, if the graph has one."""
    keys = graph.signature.outputs if graph.signature else {}
    if names:
        return any(name in OUTPUTS and name not in keys and name not in graph.nodes for name in names)
    return facts.start_token is not None or not (keys or _is_pruned(graph))


def _outputs(
    graph: TfGraph, names: Sequence[str] | None, decoder: Decoder | None, facts: GraphFacts
) -> tuple[tuple[str, TensorRef | None], ...]:
    keys = graph.signature.outputs if graph.signature else {}
    if decoder is None:
        tensors = [graph.tensor(name, keys) for name in names or keys] or _inferred_outputs(graph)
        return tuple((str(tensor), tensor) for tensor in tensors)
    own: Mapping[str, TensorRef | None] = (
        dict.fromkeys((*_DECODED, "scores" if facts.beam_width else "logits"))
        if decoder.kind is Kind.TEACHER_FORCED
        else named_outputs(graph, decoder)
    )
    names = names or _DECODED
    if absent := [name for name in names if name in OUTPUTS and name not in own]:
        raise Error(f"this decoder has no output {absent[0]!r}; it has {', '.join(own)}")
    return tuple((name, own[name] if name in own else graph.tensor(name, keys)) for name in names)


def _is_pruned(graph: TfGraph) -> bool:
    """Freezing keeps only what the outputs need."""
    return graph.form == "frozen graph" and not is_training_graph(graph)


def _chosen_decoder(graph: TfGraph, facts: GraphFacts) -> Decoder | None:
    """An inference decoder, unless the facts say how to decode and there is a teacher-forced one to do it with."""
    found = decoders(graph, is_asked_for=facts.start_token is not None)
    taught = [decoder for decoder in found if decoder.kind is Kind.TEACHER_FORCED]
    free = [decoder for decoder in found if decoder not in taught]
    chosen = taught if taught and (not free or None not in (facts.start_token, facts.end_token)) else free
    if len(chosen) > 1 and facts.beam_width is not None:
        chosen = [decoder for decoder in chosen if (decoder.kind is Kind.BEAM) == bool(facts.beam_width)] or chosen
    if len(chosen) > 1:
        tensors = [tensor for decoder in free for tensor in named_outputs(graph, decoder).values()]
        names = ", ".join(f"{decoder.frame.name} ({decoder.kind.value})" for decoder in chosen)
        raise Error(f"the graph has several decoders, {names}; {_choose_among(graph, tensors)}")
    return chosen[0] if chosen else None


def _inferred_outputs(graph: TfGraph) -> list[TensorRef]:
    """The only candidate, all those of a frozen graph, or all if each was given a name by tf.identity."""
    candidates = output_candidates(graph)
    are_named = all(graph[each].op == "Identity" for each in candidates)
    if candidates and (len(candidates) == 1 or are_named or _is_pruned(graph)):
        return candidates
    raise Error(f"it is not clear which tensors are the outputs; {_choose_among(graph, candidates)}")


def _choose_among(graph: TfGraph, tensors: Collection[TensorRef]) -> str:
    listed = [describe(graph, tensor) for tensor in tensors]
    shown = listed if len(listed) <= 20 else [*listed[:10], "...", *listed[-10:]]
    return "name them with outputs=[...] or --output" + (f". Candidates: {'; '.join(shown)}" if shown else "")
