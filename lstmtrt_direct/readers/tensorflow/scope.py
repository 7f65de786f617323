"""Evaluates the tensors of a graph on demand, so that whatever no output needs is never looked at."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ..._errors import Error, Unsupported, reporting_bugs
from ...schema import Value, compose
from ...schema.matching import uniform
from .control_flow import branches, is_loop_merge
from .graph import SOURCES, TensorRef, TfNode
from .idioms import simplified
from .ops import TRANSLATORS, Call, Result, Special
from .reading import Reading
from .single_step import SizeTest, nodes_under, size_test

LoopTranslator = Callable[["Scope", TfNode], Mapping[str, Result]]


class NoTranslator(Unsupported):
    """An op that is not in the table. All such ops are listed together afterwards."""


def missing_input(tensor: TensorRef) -> str:
    return f"the outputs depend on {str(tensor)!r}; list it among the inputs, or give it a value in the fact feeds"


class Scope:
    """The graph outside any loop. Subclasses evaluate the body of a loop, or a part of the graph a second time."""

    def __init__(self, reading: Reading, translate_loop: LoopTranslator) -> None:
        self.reading, self.graph, self.builder = reading, reading.graph, reading.builder
        self.translate_loop = translate_loop
        self.given: dict[TensorRef, Value] = dict(reading.given)
        self._results: dict[str, Sequence[Result]] = {}
        self._sized: dict[TfNode, list[Scope]] = {}  # by the predicate

    def value(self, tensor: TensorRef) -> Value:
        result = self.result(tensor)
        if isinstance(result, Special):
            raise Unsupported(f"{tensor.node}: {result.refusal(Call(self.graph[tensor], self.reading))}")
        return result

    def output(self, tensor: TensorRef) -> Value:
        result = self.result(tensor)
        standing = result.as_output(Call(self.graph[tensor], self.reading)) if isinstance(result, Special) else None
        return self.value(tensor) if standing is None else standing

    def result(self, tensor: TensorRef) -> Result:
        path = [] if self._has(tensor) else [self.graph[tensor]]
        on_path = set(path)
        while path:
            node = path[-1]
            missing = next((each for each in self.needs(node) if not self._has(each)), None)
            if missing is None:
                self._results[node.name] = self.evaluate(node)
                on_path.remove(path.pop())
            elif self.graph[missing] in on_path:
                raise Error(f"the graph has a cycle at {missing.node!r}; the file is damaged")
            else:
                path.append(self.graph[missing])
                on_path.add(path[-1])
        if tensor in self.given:
            return self.given[tensor]
        if tensor.port >= len(self._results[tensor.node]):
            raise Unsupported(
                f"output {tensor.port} of the {self.graph[tensor].op} op {tensor.node!r} is not available"
            )
        return self._results[tensor.node][tensor.port]

    def results_of(self, node: TfNode) -> Sequence[Result]:
        first = self.result(TensorRef(node.name))
        return self._results.get(node.name, [first])

    def needs(self, node: TfNode) -> Sequence[TensorRef]:
        """The inputs to evaluate first. Of a conditional with a constant predicate, that is one branch only."""
        if node.op == "Switch":
            return node.inputs[:1]
        if node.op != "Merge" or is_loop_merge(self.graph, node):
            return node.inputs if node.op in TRANSLATORS else ()
        predicate, *results = branches(self.graph, node)
        if not self._has(predicate):
            return [predicate]
        if size_test(self.value(predicate)):
            return [predicate]
        side = uniform(self.value(predicate))
        return results if side is None else [results[bool(side)]]

    def evaluate(self, node: TfNode) -> Sequence[Result]:
        if node.op == "Exit":
            self._results.update({name: [result] for name, result in self.translate_loop(self, node).items()})
            return self._results[node.name]
        if node.op in ("Enter", "LoopCond", "NextIteration") or is_loop_merge(self.graph, node):
            raise Error(f"{node.name!r} is inside a while loop, where a graph cannot be cut; name a tensor outside it")
        inputs = [self.result(tensor) for tensor in self.needs(node)]
        test = size_test(self.value(branches(self.graph, node)[0])) if node.op == "Merge" else None
        with self.builder.at(node.name), reporting_bugs(node.op, "TensorFlow"):
            if node.op == "Switch":
                return [inputs[0], inputs[0]]
            if node.op == "Merge" and (test or len(inputs) == 2):
                predicate, no, yes = self._both_branches(node, test)
                if yes.shape != no.shape:
                    self._expect_same_shape(yes, no)
                return [simplified(compose.where(predicate, yes, no))]
            return inputs if node.op == "Merge" else self._translated(node, inputs)

    def _both_branches(self, merge: TfNode, test: SizeTest | None) -> list[Value]:
        predicate, *results = branches(self.graph, merge)
        if test is None:
            return [self.value(tensor) for tensor in (predicate, *results)]
        if (source := self.graph.behind(predicate)) not in self._sized:
            nodes = nodes_under(self.graph, predicate)
            self._sized[source] = [_SizedBranch(self, nodes, test, side) for side in (0, 1)]
        values = [branch.value(tensor) for branch, tensor in zip(self._sized[source], results)]
        return [self.value(predicate), *test.leaving(values)]

    def _has(self, tensor: TensorRef) -> bool:
        return tensor in self.given or tensor.node in self._results

    def _translated(self, node: TfNode, inputs: Sequence[Result]) -> Sequence[Result]:
        if node.op in SOURCES:
            raise Unsupported(missing_input(TensorRef(node.name)))
        if node.op not in TRANSLATORS:
            raise NoTranslator(f"{node.op} has no translation")
        translator, call = TRANSLATORS[node.op], Call(node, self.reading)
        special = None if translator.takes_special else next((x for x in inputs if isinstance(x, Special)), None)
        if special is None:
            translator.check_inputs(call, inputs)
        made = translator.function(call, *inputs) if special is None else special.through(call, inputs)
        results = [made] if isinstance(made, Value | Special) else made
        return [simplified(each) if isinstance(each, Value) and each not in inputs else each for each in results]

    def _expect_same_shape(self, yes: Value, no: Value) -> None:
        if yes.rank != no.rank:
            raise Unsupported(f"the branches of this tf.cond have shapes {yes.shape} and {no.shape}")
        for a, b in zip(yes.shape, no.shape):
            self.builder.sizes.same(a, b, "the shapes of the two branches of this tf.cond")


class _SizedBranch(Scope):
    """One branch of a conditional on a size, at a size for which it is taken."""

    def __init__(self, outer: Scope, nodes: set[str], test: SizeTest, side: int) -> None:
        super().__init__(outer.reading, outer.translate_loop)
        self._outer, self._nodes, self._test, self._side = outer, nodes, test, side

    def needs(self, node: TfNode) -> Sequence[TensorRef]:
        return super().needs(node) if node.name in self._nodes else ()

    def evaluate(self, node: TfNode) -> Sequence[Result]:
        if node.name not in self._nodes:
            return self._outer.results_of(node)
        if node.op != "Switch" or node.input(0).node in self._nodes:
            return super().evaluate(node)
        result = self._outer.result(node.input(0))
        return [self._test.entering(result, self._side) if isinstance(result, Value) else result] * 2
