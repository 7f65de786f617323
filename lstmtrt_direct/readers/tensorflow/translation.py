"""A graph and its variables -> Model."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from ..._errors import Error, Unsupported
from ...passes.pipeline import after_reading
from ...schema import Dim, Model, Value, dims
from ...schema.base import NDArray, size_names
from ..request import Request
from .batch import batch_sizes, settle_batch
from .candidates import cut_candidates, sources_among, untranslatable
from .cells.recognise import with_cells
from .declared import describe, type_name
from .decoding.outputs import settle_padding
from .decoding.teacher import decode_taught
from .endpoints import Endpoints, endpoints_of
from .facts import GraphFacts, check_facts
from .graph import TfGraph, all_inputs
from .loops.dispatch import translate_loop
from .pending import lowering
from .ports import declare_absent, declare_input
from .reading import Reading, is_scratch
from .scope import NoTranslator, Scope
from .state import State, declare_states, next_value, with_state_ports
from .values import substitute
from .variables import Variables


def read_graph(graph: TfGraph, variables: Variables, request: Request) -> Model:
    facts = request.facts(GraphFacts, "a TensorFlow graph")
    endpoints = endpoints_of(graph, request, facts)
    graph = endpoints.graph
    try:
        model = _Translation(graph, variables, facts, endpoints, request).model()
    except Unsupported as error:
        raise _with_all_unknown_ops(graph, endpoints, error) from None
    model = after_reading(model)
    check_facts(facts, model)
    return model


@dataclass(frozen=True)
class _Trace:
    reading: Reading
    inputs: list[Value]
    outputs: list[Value]  # and then the next value of each state
    states: list[State]


@dataclass(frozen=True)
class _Translation:
    graph: TfGraph
    variables: Variables
    facts: GraphFacts
    endpoints: Endpoints
    request: Request

    def model(self) -> Model:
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
        reading = Reading(graph, self.variables, self.facts, {each.node for each in endpoints.needed}, baked_batch)
        reading.given |= {tensor: reading.builder.constant(array) for tensor, array in endpoints.feeds.items()}
        inputs = [
            declare_input(reading, tensor, example, is_checked=checks_examples)
            for tensor, example in zip(endpoints.inputs, self._examples())
        ]
        reading.given.update(zip(endpoints.inputs, inputs))
        seen = graph.upstream([teacher.logits], all_inputs) if teacher else endpoints.needed
        declare_absent(reading, sources_among(graph, seen))
        states = declare_states(reading, endpoints.states)
        scope = Scope(reading, translate_loop)
        with reading.builder.at(teacher.decoder.frame.name if teacher else ""):
            decoded = decode_taught(scope, teacher) if teacher else {}
        outputs = [decoded[name] if tensor is None else scope.value(tensor) for name, tensor in endpoints.outputs]
        outputs += [next_value(scope, state) for state in states]
        return _Trace(reading, inputs, with_cells(outputs), states)

    def _examples(self) -> Sequence[NDArray | None]:
        examples, inputs = self.request.examples, self.endpoints.inputs
        if examples is not None and len(examples) != len(inputs):
            raise Error(
                f"{len(examples)} example inputs were given for {len(inputs)} inputs: "
                f"{'; '.join(describe(self.graph, each) for each in inputs)}. Name the inputs with inputs=[...], and "
                "give settings such as a keep probability their values in the fact feeds"
            )
        return examples or [None] * len(inputs)

    def _finished(self, trace: _Trace) -> Model:
        builder = trace.reading.builder
        settle_padding(trace.reading, trace.inputs, trace.outputs)
        settle_batch(trace.reading, trace.inputs, trace.outputs)
        _rename_scratch_axes(trace)
        batch = next(iter(batch_sizes(trace.outputs)), None)
        ports, outputs = with_state_ports(trace.states, trace.outputs, batch)
        outputs = substitute(outputs, lowering)
        used = {dims.symbol(name) for name in size_names(builder.graph(outputs))}
        _settle_longest_lengths(trace.reading, used)
        if any(map(is_scratch, used)):
            raise Error("the outputs depend on the shape of a placeholder that is not among the inputs; add it to them")
        for sentence in self.variables.unused():
            builder.note("unused", sentence)
        int_types: list[Literal["int32", "int64"]] = [
            "int64" if tensor is not None and type_name(self.graph, tensor) == "int64" else "int32"
            for _, tensor in self.endpoints.outputs
        ]
        named = [(name, value) for (name, _), value in zip(self.endpoints.outputs, outputs)]
        states = list(zip(ports, outputs[len(named) :]))
        return builder.finish(named, source=f"TensorFlow 1 {self.graph.form}", int_type=int_types, states=states)


def _settle_longest_lengths(reading: Reading, used: Collection[Dim]) -> None:
    for name, place in reading.longest.items():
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


def _with_all_unknown_ops(graph: TfGraph, endpoints: Endpoints, error: Unsupported) -> Unsupported:
    places: dict[str, list[str]] = defaultdict(list)
    for node in untranslatable(graph, endpoints.needed):
        places[node.op].append(node.name)
    if not places:
        return error
    listed = [
        f"{op} ({', '.join(names[:8])}{f' and {len(names) - 8} more' * (len(names) > 8)})"
        for op, names in places.items()
    ]
    parts = [] if isinstance(error, NoTranslator) else [str(error)]
    parts.append(f"these ops have no translation: {', '.join(listed)}. Cut them off with inputs=[...] or outputs=[...]")
    if cuts := cut_candidates(graph, endpoints.needed):
        parts[-1] += f". Inputs that would do: {'; '.join(describe(graph, each) for each in cuts)}"
    return Unsupported("; also, ".join(parts))
