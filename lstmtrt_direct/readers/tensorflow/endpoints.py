"""Decides where a graph is cut: at the tensors that the user names, or else where its numbers begin and end."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._errors import Error
from ...schema.base import NDArray
from ..request import Request
from .assignments import StateVariable, without_assignments
from .candidates import sources_among
from .decoding.teacher import Teacher
from .defaults import Defaults
from .facts import GraphFacts
from .feeds import feeds_of, keeping_everything
from .graph import TensorRef, TfGraph, all_inputs
from .outputs import Assumption, Named, outputs_of
from .text.constants import Constants
from .text.ends import behind_front_end, is_numeric, shape_lenders, where_cut
from .text.folding import folded


@dataclass(frozen=True)
class Endpoints:
    graph: TfGraph  # with no assignments
    inputs: tuple[TensorRef, ...]
    outputs: Named
    feeds: dict[TensorRef, NDArray]  # with the numbers that are made from constant strings
    teacher: Teacher | None
    states: list[StateVariable]
    named: list[TensorRef]  # the inputs that the user chose
    needed: list[TensorRef]  # all that the outputs may depend on, short of the inputs and the feeds
    texts: list[TensorRef]  # strings of which only the shape is read
    defaults: Defaults
    notes: list[str]
    assumptions: list[Assumption]
    vocabularies: list[Path]


def endpoints_of(
    graph: TfGraph, request: Request, facts: GraphFacts, defaults: Defaults, *, for_a_hint: bool = False
) -> Endpoints:
    """For a hint, the named inputs are completed, and the graph is cut behind every early op with no translation."""
    signature, feeds = graph.signature, feeds_of(graph, facts) | defaults.switches | defaults.dropout
    named = [graph.tensor(name, signature.inputs if signature else None) for name in request.inputs or ()]
    if repeated := [each for each in named if each in feeds or named.count(each) > 1]:
        raise Error(f"{str(repeated[0])!r} is named twice among the inputs and the feeds")
    served = signature.inputs.values() if signature else ()
    offered = named or [each for each in served if each not in feeds and each not in defaults.sizes]
    cuts = {*(each for each in offered if is_numeric(graph, each)), *feeds}
    outputs = outputs_of(graph, request, facts, cuts, feeds.keys())
    cuts |= {*defaults.sizes}
    teacher, notes = outputs.teacher, list(outputs.notes)
    # Nobody decodes with the dropout that a training graph has.
    without_dropout = keeping_everything(graph) if teacher and facts.dropout is None else {}
    without_dropout = {tensor: value for tensor, value in without_dropout.items() if tensor not in cuts}
    feeds |= without_dropout
    cuts |= feeds.keys()

    roots = [tensor for _, tensor in outputs.named if tensor is not None]
    fetched = [*roots, *teacher.roots] if teacher else roots
    graph, states = without_assignments(graph, fetched, cuts, separate_updates=facts.stateful is not False)
    roots += [state.next for state in states]

    def reach(further_cuts: Collection[TensorRef]) -> Sequence[TensorRef]:
        stops = {*cuts, *further_cuts}
        return graph.upstream(roots, all_inputs, stops) + (teacher.encoder_tensors(graph, stops) if teacher else [])

    if for_a_hint or not named:
        cuts |= {*behind_front_end(graph, reach(()), cuts, feeds.keys(), any_op=for_a_hint)}
    texts = shape_lenders(graph, reach(()), cuts, feeds.keys())
    cuts |= {*texts}
    constants = Constants(graph, feeds)
    feeds |= folded(graph, constants, facts, lambda more: [each for each in reach(more) if each not in cuts])
    cuts |= feeds.keys()

    reached = reach(())
    found = {*sources_among(graph, reached), *(each for each in reached if each in cuts)}
    found -= {*feeds, *texts, *defaults.sizes}
    in_order = sorted(found, key=lambda each: (graph[each].position, each))
    inputs = named if named and not for_a_hint else [each for each in in_order if is_numeric(graph, each)]
    if not inputs:
        raise Error("the outputs depend on no placeholder; name the tensors at which data enters as inputs")
    notes += filter(None, (where_cut(graph, each) for each in inputs if each not in offered))
    if without_dropout.keys() & {*reached}:
        notes.append("the training graph's dropout was turned off")
    return Endpoints(
        graph=graph,
        inputs=tuple(inputs),
        outputs=outputs.named,
        feeds={tensor: value for tensor, value in feeds.items() if value.dtype != object},
        teacher=teacher,
        states=states,
        named=named,
        needed=[each for each in reached if each not in cuts],
        texts=texts,
        defaults=defaults,
        notes=[*notes, *constants.notes],
        assumptions=[*outputs.assumptions, *_assumed(defaults)],
        vocabularies=constants.files,
    )


def _assumed(defaults: Defaults) -> Iterator[Assumption]:
    if defaults.switches:
        values = {str(tensor): value.item() for tensor, value in sorted(defaults.switches.items())}
        yield "feeds", values, "the graph does not record what inference feeds to the switches of its training"
    if defaults.turns_off_dropout:
        yield "dropout", False, "this is a training graph, whose dropout is on"
