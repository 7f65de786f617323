"""Chooses a graph's outputs: the tensors that the user names, a decoder's results, or those that leave no doubt."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ..._errors import Error
from ..request import Request
from .candidates import forward_pass, is_training_graph, last_tensors
from .declared import describe
from .decoding.layout import Decoder, Kind, decoders
from .decoding.outputs import named_outputs
from .decoding.taught_loop import taught_loop
from .decoding.teacher import OUTPUTS, Teacher
from .decoding.unrolled.teacher import buckets_of, chosen_bucket, described, has_unrolled_decoder
from .facts import GraphFacts
from .graph import TensorRef, TfGraph
from .predictions import best_copy, output_candidates, predictions
from .text.ends import before_back_end

_DECODED = ("ids", "lengths")
Named = list[tuple[str, TensorRef | None]]  # with no tensor, it is an output of the teacher's decoder
Assumption = tuple[str, object, str]  # a fact, its value, and why it is in doubt


@dataclass(frozen=True)
class Outputs:
    named: Named
    teacher: Teacher | None = None
    notes: list[str] = field(default_factory=list)
    assumptions: list[Assumption] = field(default_factory=list)


def outputs_of(
    graph: TfGraph, request: Request, facts: GraphFacts, cuts: Collection[TensorRef], fed: Collection[TensorRef]
) -> Outputs:
    names, keys = request.outputs, graph.signature.outputs if graph.signature else {}
    is_asked_for = _asks_for_decoder(graph, names, facts)
    if is_asked_for and (decoder := _chosen_decoder(graph, facts)):
        if decoder.kind is Kind.TEACHER_FORCED:
            return Outputs(_of_decoder(graph, names, _searched(facts)), taught_loop(graph, decoder, fed))
        return _numeric(graph, _of_decoder(graph, names, named_outputs(graph, decoder)))
    if is_asked_for and (names or facts.start_token is not None) and (buckets := buckets_of(graph, cuts, fed)):
        number = chosen_bucket(buckets, facts.bucket, len(request.inputs or request.examples or ()))
        doubt = ("bucket", len(buckets) - 1, f"the graph has a model for each bucket ({described(buckets)})")
        teacher = buckets[-1 if number is None else number].teacher(graph)
        return Outputs(_of_decoder(graph, names, _searched(facts)), teacher, [], [doubt] if number is None else [])
    tensors, notes = ([graph.tensor(name, keys) for name in names or keys], []) if names or keys else _inferred(graph)
    return _numeric(graph, [(str(tensor), tensor) for tensor in tensors], notes)


def _asks_for_decoder(graph: TfGraph, names: Sequence[str] | None, facts: GraphFacts) -> bool:
    """Whether the outputs are to be a decoder's own, "ids" and the like, if the graph has one."""
    keys = graph.signature.outputs if graph.signature else {}
    if names:
        return any(name in OUTPUTS and name not in keys and name not in graph.nodes for name in names)
    return facts.start_token is not None or not (keys or _is_pruned(graph))


def _searched(facts: GraphFacts) -> dict[str, None]:
    return dict.fromkeys((*_DECODED, "scores" if facts.beam_width else "logits"))


def _of_decoder(graph: TfGraph, names: Sequence[str] | None, own: Mapping[str, TensorRef | None]) -> Named:
    keys = graph.signature.outputs if graph.signature else {}
    names = names or _DECODED
    if absent := [name for name in names if name in OUTPUTS and name not in own]:
        raise Error(f"this decoder has no output {absent[0]!r}; it has {', '.join(own)}")
    return [(name, own[name] if name in own else graph.tensor(name, keys)) for name in names]


def _numeric(graph: TfGraph, named: Named, notes: Sequence[str] = ()) -> Outputs:
    """With the numbers that it is made from in the place of each string."""
    kept: Named = []
    notes = list(notes)
    for name, tensor in named:
        if tensor is None or (numbers := before_back_end(graph, tensor)) == [tensor]:
            kept.append((name, tensor))
            continue
        others = [each for _, each in (*named, *kept)]
        kept += [(str(each), each) for each in numbers if each not in others]
        instead = f"; it is made from {', '.join(map(str, numbers))}, where the graph was cut" if numbers else ""
        notes.append(f"the output {tensor} is text, and was left out{instead}")
    if not kept:
        raise Error(
            f"the outputs are text that the model does not compute; {_choose_among(graph, output_candidates(graph))}"
        )
    return Outputs(kept, notes=notes)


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


def _inferred(graph: TfGraph) -> tuple[list[TensorRef], list[str]]:
    """The outputs that leave no doubt, and notes on them."""
    forward = forward_pass(graph)
    last, predicted = last_tensors(graph, forward), predictions(graph, forward)
    are_named = all(graph[each].op == "Identity" for each in last)
    is_alone = len(last) == 1 and (not predicted or last[0] in predicted[0] or not is_training_graph(graph))
    if last and (is_alone or are_named or _is_pruned(graph)):
        return last, []
    if has_unrolled_decoder(graph):
        raise Error(
            "this graph has an unrolled decoder, as tf.contrib.legacy_seq2seq writes it, which does not record how to "
            "decode. State start_token, end_token as facts, and beam_width for a beam search. To translate its steps "
            "as they are, name their tensors with outputs=[...] or --output"
        )
    if len(predicted) == 1:
        others = [] if is_training_graph(graph) else [each for each in last if each not in predicted[0]]
        if all(graph[each].op != "Identity" for each in others):
            return predicted[0], [f"{describe(graph, each)} was left out of the outputs" for each in others[:5]]
    if len(predicted) > 1 and (chosen := best_copy(graph, predicted)):
        copies = ", ".join(str(tensors[0]) for tensors in predicted if tensors is not chosen)
        return chosen, [f"the graph holds several copies of the model, and those that give {copies} were left out"]
    raise Error(f"it is not clear which tensors are the outputs; {_choose_among(graph, output_candidates(graph))}")


def _choose_among(graph: TfGraph, tensors: Collection[TensorRef]) -> str:
    listed = [describe(graph, tensor) for tensor in tensors]
    shown = listed if len(listed) <= 20 else [*listed[:10], "...", *listed[-10:]]
    return "name them with outputs=[...] or --output" + (f". Candidates: {'; '.join(shown)}" if shown else "")
