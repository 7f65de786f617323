"""A graph and its variables -> Model."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from ..._errors import AssumptionWarning, Error, Unsupported
from ...passes.pipeline import after_reading
from ...schema import Dim, Model, Value, dims
from ...schema.base import NDArray, size_names
from ...schema.rewriter import substitute
from ..request import Request
from .batch import batch_sizes, settle_batch
from .candidates import is_training_graph, sources_among
from .cells.recognise import with_cells
from .cudnn_weights import with_cudnn_weights
from .declared import describe, type_name
from .decoding.outputs import settle_padding
from .decoding.teacher import decode_taught
from .defaults import Defaults, defaults_for
from .endpoints import Endpoints, endpoints_of
from .facts import GraphFacts, check_facts
from .graph import SOURCES, TensorRef, TfGraph, all_inputs
from .hints import explained
from .loops.dispatch import translate_loop
from .moving_averages import moving_averages, with_moving_averages
from .pending import lowering
from .ports import SizeSources, declare_absent, declare_input, declare_sizes, declare_texts, size_source
from .products import tie_factors
from .reading import Reading, is_scratch
from .scope import Scope
from .state import State, declare_states, next_value, with_state_ports
from .variables import Variables


@dataclass(frozen=True)
class Translated:
    graph: TfGraph  # for TensorFlow to run
    endpoints: Endpoints
    model: Model
    sizes: SizeSources


def read_graph(graph: TfGraph, variables: Variables, request: Request) -> Translated:
    facts = request.facts(GraphFacts, "a TensorFlow graph")
    averages = moving_averages(graph)
    is_for_inference = facts.moving_averages or (facts.moving_averages is None and is_training_graph(graph))
    source = with_moving_averages(graph, averages) if averages and is_for_inference else graph
    graph = with_cudnn_weights(source, variables)

    def translated(request: Request, defaults: Defaults, *, explains: bool) -> Translated:
        endpoints = endpoints_of(graph, request, facts, defaults)
        normalised = {each.statistic.node for each in averages} & {each.node for each in endpoints.needed}
        if normalised and facts.moving_averages is None:
            doubt = ("moving_averages", bool(is_for_inference), "batch normalisation was saved in training mode")
            endpoints = replace(endpoints, assumptions=[*endpoints.assumptions, doubt])
        try:
            return Translated(
                source, endpoints, *_Translation(endpoints.graph, variables, facts, endpoints, request).result()
            )
        except Error as error:
            refusal = error
        reached, given = [*endpoints.needed, *endpoints.inputs], {*endpoints.named, *endpoints.feeds}
        if not defaults and (defaults := defaults_for(endpoints.graph, set(reached), given, facts)):
            return translated(request, defaults, explains=explains)
        if explains and isinstance(refusal, Unsupported):
            read_again = partial(translated, defaults=Defaults(), explains=False)
            raise explained(refusal, graph, endpoints, request, facts, read_again) from None
        raise refusal

    result = translated(request, Defaults(), explains=True)
    model = after_reading(result.model)
    check_facts(facts, model)
    if graph.major_version == 2:
        _warn_of_text_layers(graph, result.endpoints)
    files = tuple(map(str, result.endpoints.vocabularies))
    return replace(result, model=model.model_copy(update={"source_files": files}))


def _warn_of_text_layers(graph: TfGraph, endpoints: Endpoints) -> None:
    """As the Keras reader does when it cuts one off."""
    for tensor in endpoints.inputs:
        if tensor not in endpoints.named and graph[tensor].op not in SOURCES:
            warnings.warn(
                f"the text front end is cut off, since an engine holds no strings, so the input {str(tensor)!r} takes "
                "its output. In Keras, the text layer's get_vocabulary() lists the tokens in the order of their ids",
                AssumptionWarning,
                stacklevel=2,
            )


@dataclass(frozen=True)
class _Trace:
    reading: Reading
    inputs: list[Value]
    outputs: list[Value]  # and then the next value of each state
    states: list[State]
    sizes: dict[TensorRef, Dim]


@dataclass(frozen=True)
class _Translation:
    graph: TfGraph
    variables: Variables
    facts: GraphFacts
    endpoints: Endpoints
    request: Request

    def result(self) -> tuple[Model, SizeSources]:
        """Reads the graph as it is and then, if its batch size is a number, once more with that number set free."""
        misfit = None
        try:
            trace = self._trace()
        except Error as error:
            if self.request.examples is None or isinstance(error, Unsupported):
                raise
            misfit, trace = error, self._trace_despite(error)
        batch = next(iter(batch_sizes(trace.outputs)), None)
        if isinstance(batch, int):
            try:
                return self._finished(self._trace(baked_batch=batch))
            except Error as obstacle:
                why = f"the graph's batch size of {batch} cannot be freed ({obstacle})"
                if misfit:
                    raise Error(f"{misfit}; {why}") from None
                trace.reading.builder.note("changed", why)
        if misfit:
            raise misfit
        return self._finished(trace)

    def _trace_despite(self, misfit: Error) -> _Trace:
        """The examples may have another batch size than the graph."""
        try:
            return self._trace(checks_examples=False)
        except Unsupported:
            raise
        except Error:
            raise misfit from None

    def _trace(self, baked_batch: int | None = None, checks_examples: bool = True) -> _Trace:
        graph, endpoints, teacher = self.graph, self.endpoints, self.endpoints.teacher
        is_off = self.facts.dropout is None and (teacher or endpoints.defaults.turns_off_dropout)
        facts = self.facts.model_copy(update={"dropout": False}) if is_off else self.facts
        reading = Reading(graph, self.variables, facts, {each.node for each in endpoints.needed}, baked_batch)
        reading.given |= {tensor: reading.builder.constant(array) for tensor, array in endpoints.feeds.items()}
        inputs = [
            declare_input(reading, tensor, example, is_checked=checks_examples)
            for tensor, example in zip(endpoints.inputs, self._examples())
        ]
        reading.given.update(zip(endpoints.inputs, inputs))
        sizes = declare_sizes(reading, endpoints.defaults.sizes)
        seen = graph.upstream(teacher.roots, all_inputs) if teacher else endpoints.needed
        declare_absent(reading, sources_among(graph, seen))
        declare_texts(reading, endpoints.texts)
        states = declare_states(reading, endpoints.states)
        scope = Scope(reading, translate_loop)
        with reading.builder.at(teacher.place if teacher else ""):
            decoded = decode_taught(scope, teacher) if teacher else {}
        outputs = [decoded[name] if tensor is None else scope.output(tensor) for name, tensor in endpoints.outputs]
        outputs += [next_value(scope, state) for state in states]
        return _Trace(reading, inputs, with_cells(outputs), states, sizes)

    def _examples(self) -> Sequence[NDArray | None]:
        examples, inputs = self.request.examples, self.endpoints.inputs
        if examples is not None and len(examples) != len(inputs):
            raise Error(
                f"{len(examples)} example inputs were given for {len(inputs)} inputs: "
                f"{'; '.join(describe(self.graph, each) for each in inputs)}. Name the inputs with inputs=[...], and "
                "give settings such as a keep probability their values in the fact feeds"
            )
        return examples or [None] * len(inputs)

    def _finished(self, trace: _Trace) -> tuple[Model, SizeSources]:
        builder = trace.reading.builder
        tie_factors(trace.reading, trace.inputs)
        settle_padding(trace.reading, trace.inputs, trace.outputs)
        settle_batch(trace.reading, trace.inputs, trace.outputs)
        _rename_scratch_axes(trace)
        batch = next(iter(batch_sizes(trace.outputs)), None)
        ports, outputs = with_state_ports(trace.states, trace.outputs, batch)
        outputs = substitute(outputs, lowering)
        used = {dims.symbol(name) for name in size_names(builder.graph(outputs))}
        _settle_longest_lengths(trace.reading, used)
        sizes = {tensor: size_source(tensor, size, trace.inputs) for tensor, size in trace.sizes.items()}
        if any(map(is_scratch, used)):
            raise Error("the outputs depend on the shape of a placeholder that is not among the inputs; add it to them")
        for sentence in self.endpoints.notes:
            builder.note("changed", sentence)
        for assumption in self.endpoints.assumptions:
            builder.assume(*assumption)
        for sentence in self.variables.unused():
            builder.note("unused", sentence)
        int_types: list[Literal["int32", "int64"]] = [
            "int64" if tensor is not None and type_name(self.graph, tensor) == "int64" else "int32"
            for _, tensor in self.endpoints.outputs
        ]
        named = [(name, value) for (name, _), value in zip(self.endpoints.outputs, outputs)]
        states = list(zip(ports, outputs[len(named) :]))
        source = f"TensorFlow {self.graph.major_version} {self.graph.form}"
        model = builder.finish(named, source=source, int_type=int_types, states=states)
        return model, sizes


def _settle_longest_lengths(reading: Reading, used: Collection[Dim]) -> None:
    for name, place in reading.ragged_axes.items():
        size = reading.builder.sizes.resolve(name)
        if not is_scratch(size):
            reading.builder.note("changed", f"{place} counts to {size}, which the graph needs the longest length to be")
        elif size in used:
            raise Unsupported(
                f"{place}: the end of this range is the longest length, and an engine's shapes may depend on shapes "
                "only; give tf.sequence_mask a maxlen, or cut the graph before it"
            )


def _rename_scratch_axes(trace: _Trace) -> None:
    """Where two sizes were found to be one, the name that survived may be a made-up one."""
    for position, value in enumerate(trace.inputs):
        for axis in range(value.rank):
            if is_scratch(size := value.shape[axis]):
                name = "batch" if batch_sizes(trace.outputs)[:1] == [size] else f"input_{position}_{axis}"
                value.builder.sizes.same(dims.symbol(name), size, "two names of one axis")
