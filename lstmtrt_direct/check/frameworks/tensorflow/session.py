"""The part of a graph that was translated, in a session of today's TensorFlow."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ....readers.tensorflow.control_flow import PASS_THROUGH
from ....readers.tensorflow.declared import DeclaredShape, entries_of, type_name
from ....readers.tensorflow.decoding.layout import Decoder, Kind, decoders
from ....readers.tensorflow.endpoints import Endpoints
from ....readers.tensorflow.facts import GraphFacts
from ....readers.tensorflow.files.framework import tensorflow
from ....readers.tensorflow.graph import SOURCES, VARIABLE_OPS, TensorRef, TfGraph, all_inputs
from ....readers.tensorflow.variables import Variables
from ....schema.base import NDArray
from ...decoding import back_track
from ..runner import CannotRun
from .pruning import Pruner, has_definition

_TIMEOUT_SECONDS = 120  # a loop that stops on its data may never stop on drawn inputs
Feed = Mapping[TensorRef, NDArray]


class CutSession:
    """`graph` is as the file has it, with its assignments. `fetched` are all the tensors that will be asked for."""

    def __init__(
        self,
        graph: TfGraph,
        endpoints: Endpoints,
        variables: Variables,
        facts: GraphFacts,
        fetched: Sequence[TensorRef],
    ) -> None:
        self._tf, self._source = tensorflow().compat.v1, graph
        self._updates = [state.separate_update for state in endpoints.states if state.separate_update]
        cuts = {*endpoints.inputs, *endpoints.feeds, *endpoints.texts, *endpoints.defaults.sizes}
        roots = [*fetched, *map(TensorRef, self._updates)]
        reached = [each for each in graph.upstream(roots, all_inputs, cuts) if each not in cuts]
        self.absent = [each for each in reached if graph[each].op in SOURCES]
        # GatherTree went with tf.contrib. It only follows the beams back, after the search.
        self.trees = [each for each in reached if graph[each].op == "GatherTree" and not has_definition("GatherTree")]
        fed = [*endpoints.inputs, *endpoints.texts, *endpoints.defaults.sizes, *self.absent, *self.trees]
        stand_ins = {each: self._stand_in(each, None) for each in fed if graph[each].op not in VARIABLE_OPS}
        stand_ins |= {each: self._stand_in(each, value) for each, value in endpoints.feeds.items()}
        self._names = {tensor: f"{node.name}:0" for tensor, node in stand_ins.items()}

        names = {node.name for node in graph.definition.node}
        if inner := [each for each in (*fetched, *endpoints.inputs) if each.node not in names]:
            raise CannotRun(f"it was cut at {inner[0]}, inside a function, where TensorFlow cannot cut it")
        pruner = Pruner(graph.definition)
        roots += (each for tree in self.trees for each in graph[tree].inputs)
        starts = self._starts(endpoints, variables, facts)
        roots += (start for start in starts.values() if isinstance(start, TensorRef))
        pruner.keep(roots, {tensor: node for tensor, node in stand_ins.items() if tensor.node in names})
        for decoder in decoders(graph):
            if decoder.kind is not Kind.TEACHER_FORCED and facts.max_length:
                self._limit_steps(pruner.result, decoder, facts.max_length)

        with self._tf.Graph().as_default() as self._graph:
            self._tf.import_graph_def(pruner.result, name="")
            self._setters = {node.name: self._setter(node) for node in pruner.result.node if node.op in VARIABLE_OPS}
        config = self._tf.ConfigProto(device_count={"GPU": 0}, operation_timeout_in_ms=1000 * _TIMEOUT_SECONDS)
        config.graph_options.rewrite_options.disable_meta_optimizer = True  # it takes longer than our few runs
        self._session = self._tf.Session(graph=self._graph, config=config)
        weights = self._setters.keys() - starts.keys() - {each.node for each in endpoints.inputs}
        self._assign({name: variables.value_of(graph[name]) for name in weights if variables.holds(graph[name])})
        self._first_state = {
            name: self.run([start], {})[0] if isinstance(start, TensorRef) else start for name, start in starts.items()
        }

    def reset(self) -> None:
        self._assign(self._first_state)

    def call(self, outputs: Sequence[TensorRef], feed: Feed) -> list[NDArray]:
        """One call of the model, with the ops that store its state."""
        self._assign({tensor.node: x for tensor, x in feed.items() if tensor.node in self._setters})
        feed = {tensor: x for tensor, x in feed.items() if tensor.node not in self._setters}
        for tree in self.trees:
            words, parents, longest, end_token = self.run(self._source[tree].inputs, feed)
            feed[tree] = back_track(words.swapaxes(0, 1), parents.swapaxes(0, 1), longest, int(end_token)).swapaxes(
                0, 1
            )
        return self.run(outputs, feed, self._updates)

    def run(self, tensors: Sequence[TensorRef], feed: Feed, targets: Sequence[str] = ()) -> list[NDArray]:
        errors = self._tf.errors
        try:
            fetches = [[self._name(each) for each in tensors], list(targets)]
            return list(self._session.run(fetches, {self._name(each): x for each, x in feed.items()})[0])
        except errors.DeadlineExceededError:
            raise CannotRun(f"TensorFlow had not finished after {_TIMEOUT_SECONDS} s") from None
        except errors.OpError as error:
            lacks_kernel = any(words in error.message for words in ("OpKernel", "NHWC"))
            if lacks_kernel or isinstance(error, errors.UnimplementedError):
                raise CannotRun(f"TensorFlow cannot run {error.op.type if error.op else 'it'} on a CPU") from None
            raise

    def shape_of(self, tensor: TensorRef) -> DeclaredShape:
        """As TensorFlow infers it, and empty if it cannot."""
        shape = self._graph.get_tensor_by_name(self._name(tensor)).shape
        return tuple(shape.as_list()) if shape.rank else ()

    def _name(self, tensor: TensorRef) -> str:
        return self._names.get(tensor) or str(tensor)

    def _stand_in(self, tensor: TensorRef, value: NDArray | None) -> Any:
        """A constant, or a placeholder of any shape."""
        if (name := type_name(self._source, tensor)) is None:
            raise CannotRun(f"the graph does not record the type of {tensor}")
        dtype = self._tf.as_dtype(name)
        node = self._tf.NodeDef(
            name=f"{tensor.node}/cut_at_{tensor.port}", op="Placeholder" if value is None else "Const"
        )
        node.attr["dtype"].type = dtype.as_datatype_enum
        if value is not None:
            node.attr["value"].tensor.CopyFrom(self._tf.make_tensor_proto(value.astype(dtype.as_numpy_dtype)))
        return node

    def _starts(self, endpoints: Endpoints, variables: Variables, facts: GraphFacts) -> dict[str, NDArray | TensorRef]:
        """Each state variable's first value, or the tensor that gives it."""
        starts: dict[str, NDArray | TensorRef] = {}
        for node in (self._source[state.tensor] for state in endpoints.states):
            initializer = self._source.nodes.get(f"{node.name}/Assign")
            if variables.holds(node):
                saved = variables.value_of(node)
                starts[node.name] = np.zeros_like(saved) if facts.zero_state else saved
            elif initializer and not facts.zero_state:
                starts[node.name] = initializer.input(1)
            else:
                starts[node.name] = np.zeros([axis.size for axis in node.attr("shape").dim])
        return starts

    def _setter(self, node: Any) -> tuple[Any, Any]:
        variable = self._graph.get_tensor_by_name(f"{node.name}:0")
        value = self._tf.placeholder(node.attr["dtype"].type)
        if node.op == "VarHandleOp":
            return self._tf.raw_ops.AssignVariableOp(resource=variable, value=value), value
        return self._tf.raw_ops.Assign(ref=variable, value=value, validate_shape=False).op, value

    def _assign(self, values: Mapping[str, Any]) -> None:
        setters = {self._setters[name]: value for name, value in values.items() if name in self._setters}
        if setters:
            self._session.run([op for op, _ in setters], {port: value for (_, port), value in setters.items()})

    def _limit_steps(self, definition: Any, decoder: Decoder, max_length: int) -> None:
        """The engine stops at max_length even where the graph would go on, so the graph is made to stop there too."""
        graph, kept = self._source, {node.name: node for node in definition.node}
        counter = next((each.merge for each in decoder.frame.variables if _counts_steps(graph, each)), None)
        condition = next(
            (node for node in graph.consumers[decoder.frame.condition.node] if node.op == "LoopCond"), None
        )
        if counter not in kept or condition is None or condition.name not in kept:
            return
        int32, name = {"type": self._tf.int32.as_datatype_enum}, f"{condition.name}/limit"
        limit = definition.node.add(name=name, op="Const", input=[f"^{counter}"])
        limit.attr["value"].tensor.CopyFrom(self._tf.make_tensor_proto(np.int32(max_length)))
        limit.attr["dtype"].MergeFrom(self._tf.AttrValue(**int32))
        less = definition.node.add(name=f"{name}/Less", op="Less", input=[counter, name])
        less.attr["T"].MergeFrom(self._tf.AttrValue(**int32))
        both = definition.node.add(
            name=f"{name}/And", op="LogicalAnd", input=[less.name, kept[condition.name].input[0]]
        )
        kept[condition.name].input[0] = both.name


def _counts_steps(graph: TfGraph, variable: Any) -> bool:
    def is_number(tensor: TensorRef, number: int) -> bool:
        node = graph.behind(tensor)
        return node.op == "Const" and entries_of(node.attr("value")).tolist() == number

    step = graph.behind(variable.next)
    if step.op not in ("Add", "AddV2") or graph.behind(step.input(0), PASS_THROUGH).name != variable.merge:
        return False
    return (
        is_number(variable.initial, 0) and is_number(step.input(1), 1) and type_name(graph, variable.initial) == "int32"
    )
