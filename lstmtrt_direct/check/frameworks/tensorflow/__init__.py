"""Runs the translated part of a TensorFlow graph under today's TensorFlow."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...._errors import Error
from ....readers import flat_examples
from ....readers.request import Request
from ....readers.tensorflow import open_graph
from ....readers.tensorflow.batch import freed_batch
from ....readers.tensorflow.declared import shape_of
from ....readers.tensorflow.facts import GraphFacts
from ....readers.tensorflow.files.framework import tensorflow
from ....readers.tensorflow.files.locate import locate
from ....readers.tensorflow.graph import TensorRef, TfGraph, all_inputs
from ....readers.tensorflow.translation import Translated, read_graph
from ....readers.tensorflow.variables import Variables
from ....schema import Model, dims, ops
from ....schema.base import NDArray
from ..runner import CannotRun, LayerResult, SourceRunner
from .searching import Searcher, tensors_for
from .session import CutSession


class TensorFlowRunner(SourceRunner):
    def __init__(self, path: Path, examples: tuple[Any, ...] | None, options: Mapping[str, Any]) -> None:
        if locate(path).graph is None:
            raise CannotRun("a checkpoint with no graph holds nothing to run")
        request = _request(examples, options)
        with ExitStack() as cleanup, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # reading has given them once
            graph, variables = open_graph(path, request, cleanup)
            facts = request.facts(GraphFacts, "a TensorFlow graph")
            translated = _translated(graph, variables, request)
            self._graph = graph = translated.graph
            self._endpoints = translated.endpoints
            self._model, self._sizes = translated.model, translated.sizes
            teacher = self._endpoints.teacher
            self._outputs = [tensor for _, tensor in self._endpoints.outputs if tensor is not None]
            fetched = [*self._outputs, *(tensors_for(graph, teacher) if teacher else ())]
            self._session = CutSession(graph, self._endpoints, variables, facts, fetched)
        self.description = f"TensorFlow {tensorflow().__version__} on the CPU"
        self._searcher, self._baked = None, freed_batch(self._model)
        if teacher:
            *_, op = (node.op for node in self._model.graph.nodes if isinstance(node.op, ops.Decode))
            self._searcher = Searcher(self._session, graph, teacher, op, facts.start_token or 0)
            if "batch" in self._model.open_axes:
                self._baked = self._baked or self._searcher.baked_batch()
            self.description += "; a training graph holds no search, so NumPy searched over TensorFlow's logits"
        if self._session.trees:
            self.description += "; the op GatherTree has left TensorFlow, so NumPy followed the beams back"

    def run(self, calls: Sequence[Sequence[NDArray]]) -> list[list[Any]]:
        baked, axes = self._baked, _batch_axes(self._model)
        batch = next((x.shape[axis] for x, axis in zip(calls[0], axes) if axis is not None), 1)
        if baked in (None, batch):
            return self._from_the_start(calls)
        by_row = [
            self._from_the_start([_with_rows(call, axes, np.full(baked, row)) for call in calls])
            for row in range(batch)
        ]
        return [[self._joined(index, rows) for index, rows in enumerate(zip(*call))] for call in zip(*by_row)]

    def layer_results(self, inputs: Sequence[NDArray]) -> list[LayerResult]:
        return []

    def significant_bits(self, inputs: Sequence[NDArray]) -> int:
        types = {self._graph[each].attr("T", None) for each in self._endpoints.needed if each.node in self._graph.nodes}
        return min(bits for number, bits in _BITS.items() if number in (1, *types))

    def _from_the_start(self, calls: Sequence[Sequence[NDArray]]) -> list[list[NDArray]]:
        self._session.reset()
        return [self._call(inputs) for inputs in calls]

    def _call(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        if self._session.absent and not self._searcher:
            raise CannotRun(f"TensorFlow needs {self._session.absent[0]} for its shape, and it is not an input")
        results: dict[str | TensorRef, NDArray] = {}
        if self._searcher:
            results |= self._searched(self._searcher, inputs).items()
        results |= zip(self._outputs, self._session.call(self._outputs, self._feed(inputs)) if self._outputs else ())
        return [results[tensor or name] for name, tensor in self._endpoints.outputs]

    def _searched(self, searcher: Searcher, inputs: Sequence[NDArray]) -> dict[str, NDArray]:
        axes = _batch_axes(self._model)
        batch = next((x.shape[axis] for x, axis in zip(inputs, axes) if axis is not None), len(inputs[0]))
        is_baked = self._baked or all(axis is None for axis in axes)
        copies = 1 if is_baked else searcher.op.beam_width or 1
        beams = np.repeat(np.arange(batch), copies)
        try:
            return searcher.outputs(self._feed(_with_rows(inputs, axes, beams)), batch, copies)
        except (tensorflow().errors.OpError, ValueError) as error:  # such as a head that reshapes to a fixed length
            reason = " ".join(str(error).split())[:200]
            raise CannotRun(f"TensorFlow cannot run this training graph one step at a time ({reason})") from None

    def _feed(self, inputs: Sequence[NDArray]) -> dict[TensorRef, NDArray]:
        feed = dict(zip(self._endpoints.inputs, inputs))
        for tensor, (position, axis) in self._sizes.items():
            feed[tensor] = np.full([1] * len(shape_of(self._graph, tensor) or ()), inputs[position].shape[axis])
        for text in self._endpoints.texts:  # only its shape is read, which is that of the numbers made from it
            made = (
                x
                for tensor, x in zip(self._endpoints.inputs, inputs)
                if text in self._graph.upstream([tensor], all_inputs)
            )
            shape, declared = next(made, inputs[0]).shape, shape_of(self._graph, text)
            feed[text] = np.full(shape if declared is None else shape[: len(declared)], b"", object)
        return feed

    def _joined(self, index: int, results: Sequence[NDArray]) -> NDArray:
        """One output, from runs that each had one row of the batch in all their rows."""
        baked, shape = self._baked or 1, self._model.output_ports()[index].shape
        axis = next((axis for axis, size in enumerate(shape) if "batch" in dims.names(size)), None)
        if axis is None:
            return results[0]
        # The batch may be flattened together with time, and then only equal rows show which of the two comes first.
        first = np.moveaxis(results[0], axis, 0)
        steps = len(first) // baked
        if steps > 1 and baked == 1:
            raise CannotRun("the graph takes one row at a time, and flattens it; give example inputs of one row")
        is_batch_first = np.allclose(first[:steps], first[-steps:], atol=1e-5)
        rows = [np.moveaxis(y, axis, 0)[slice(steps) if is_batch_first else slice(None, None, baked)] for y in results]
        return np.moveaxis(np.stack(rows, 0 if is_batch_first else 1).reshape(-1, *first.shape[1:]), 0, axis)


_BITS = {1: 24, 19: 11, 14: 8}  # of float32, float16 and bfloat16, by their numbers in TensorFlow's DataType enum


def _request(examples: tuple[Any, ...] | None, options: Mapping[str, Any]) -> Request:
    stated = dict(options)
    inputs, outputs = (
        (side,) if isinstance(side, str) else tuple(side or ())
        for side in (stated.pop("inputs", None), stated.pop("outputs", None))
    )
    return Request(examples=flat_examples(examples), inputs=inputs or None, outputs=outputs or None, stated=stated)


def _translated(graph: TfGraph, variables: Variables, request: Request) -> Translated:
    """A stateful model's examples may hold several chunks. It records its shapes, so it does without them."""
    try:
        return read_graph(graph, variables, request)
    except Error:
        return read_graph(graph, variables, replace(request, examples=None))


def _batch_axes(model: Model) -> list[int | None]:
    batch = dims.symbol("batch")
    return [port.shape.index(batch) if batch in port.shape else None for port in model.inputs]


def _with_rows(inputs: Sequence[NDArray], axes: Sequence[int | None], rows: NDArray) -> list[NDArray]:
    return [x if axis is None else x.take(rows, axis) for x, axis in zip(inputs, axes)]
