"""TensorFlow 1 checkpoints, frozen graphs and SavedModels -> Model. docs/tensorflow.md describes how."""

import os
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from ..._errors import Error, located, reporting_bugs
from ...schema import Model
from ..formats import Format
from ..request import Request
from .candidates import input_candidates
from .cells.recognise import CELL_KINDS
from .control_flow import CONTROL_FLOW_OPS
from .declared import describe, shape_of
from .decoding.layout import Kind, decoders
from .decoding.outputs import named_outputs
from .facts import GraphFacts
from .files.checkpoint import Checkpoint, refuse_object_checkpoint
from .files.locate import ModelFiles, locate
from .files.protos import load_graph
from .graph import TfGraph
from .graphless.model import read_variables
from .ops import TRANSLATORS
from .ports import computed_shapes
from .predictions import output_candidates
from .reading import Reading
from .text.ends import before_back_end
from .translation import read_graph
from .variables import Variables


def read_file(path: Path, file_format: Format, request: Request) -> Model:
    files = locate(path)
    with ExitStack() as cleanup:
        if files.graph is None:
            assert files.prefix is not None
            refuse_object_checkpoint(files.prefix)
            checkpoint = Checkpoint(files.prefix, cleanup)
            model, read = read_variables(checkpoint, request), checkpoint.files
        else:
            graph, variables = open_graph(path, request, cleanup)
            try:
                with reporting_bugs("a TensorFlow graph", "TensorFlow"):
                    model = read_graph(graph, variables, request).model
            except RecursionError:
                raise Error("the graph's loops are stacked or nested too deeply to be read") from None
            read = (files.graph, *variables.files, *map(Path, model.source_files))
    return model.model_copy(update={"source_files": tuple(map(os.path.abspath, read))})


def open_graph(path: Path, request: Request, cleanup: ExitStack) -> tuple[TfGraph, Variables]:
    """Of a source that has a graph. The variables can be read until `cleanup` ends."""
    files = locate(path)
    signature = request.stated.get("signature")
    graph = _graph(path, files, None if signature is None else str(signature))
    return graph, Variables(graph, files.prefix, cleanup)


def list_candidates(path: Path) -> tuple[list[str], list[str]] | None:
    """Possible inputs and outputs, with their types and shapes. None for a checkpoint with no graph."""
    files = locate(path)
    if files.graph is None:
        return None
    graph = _graph(path, files)
    with ExitStack() as cleanup, reporting_bugs("a TensorFlow graph", "TensorFlow"):
        free = [decoder for decoder in decoders(graph) if decoder.kind is not Kind.TEACHER_FORCED]
        decoded = [tensor for decoder in free for tensor in named_outputs(graph, decoder).values()]
        decoded = [each for each in decoded if all(node.op != "Identity" for node in graph.consumers[each.node])]
        served = graph.signature.outputs.values() if graph.signature else ()
        last = [*served, *output_candidates(graph), *decoded]
        outputs = list(dict.fromkeys(each for tensor in last for each in before_back_end(graph, tensor)))
        reading = Reading(graph, Variables(graph, files.prefix, cleanup), GraphFacts(), set())
        shapes = computed_shapes(reading, [each for each in outputs if shape_of(graph, each) is None])
        inputs = [describe(graph, each) for each in input_candidates(graph, outputs)]
        return inputs, [describe(graph, each, shapes.get(each)) for each in outputs]


def supported() -> dict[str, list[str]]:
    groups: dict[str, list[str]] = defaultdict(
        list, {"cells": list(CELL_KINDS), "control flow": sorted(CONTROL_FLOW_OPS)}
    )
    for name, translator in sorted(TRANSLATORS.items()):
        groups[translator.group].append(name)
    return dict(groups)


def _graph(path: Path, files: ModelFiles, signature: str | None = None) -> TfGraph:
    assert files.graph is not None
    with located("" if files.graph == path else files.graph.name):
        graph = load_graph(files.graph, signature)
    graph.folder = files.graph.absolute().parent
    return graph
