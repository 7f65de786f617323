"""What `inspect` says of a model or a plan, as plain data."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..runtime.plan import PlanInfo
from ..runtime.signature import Signature
from ..schema import Cell, Graph, Model, Node, Port, ops
from ..schema.base import NDArray, arrays_in
from ..schema.dims import Shape
from ..schema.sizes import Sizes

Data = dict[str, Any]


def describe_model(model: Model) -> Data:
    nodes = list(model.graph.walk())
    weights = {id(array): array.size for node in nodes for array in _weights(node)}
    return {
        "source": model.source,
        "parameters": sum(weights.values()),
        **_signature(Signature.of(model)),
        "layers": list(_layers(model.graph)),
        "cells": [_cell(node, node.op) for node in nodes if isinstance(node.op, ops.Recurrent | ops.CellStep)],
        "decoders": [_decoder(node.place, node.op) for node in nodes if isinstance(node.op, ops.Decode)],
        "loops": [_loop(node.place, node.op) for node in nodes if isinstance(node.op, ops.Scan)],
        "fixed_axes": [each.model_dump() for each in model.fixed_axes],
        "notes": [note.model_dump() for note in model.notes],
    }


def describe_plan(info: PlanInfo) -> Data:
    return {
        "tensorrt": info.tensorrt,
        "compute_capability": info.compute_capability,
        "precision": info.precision,
        "cuda_graph": info.capturable,
        "buckets": [bucket.length for bucket in info.buckets],
        "layers": [layer.model_dump() for layer in info.layers],
        "notes": list(info.notes),
        **_signature(info.signature),
        "ranges": {axis: list(sizes) for axis, sizes in info.signature.ranges.items()},
    }


def shape_text(shape: Sequence[object]) -> str:
    return f"({', '.join(map(str, shape))})"


def _signature(signature: Signature) -> Data:
    def ports(chosen: Sequence[Port]) -> list[Data]:
        return [{"name": port.name, "dtype": port.dtype, "shape": _plain(port.shape)} for port in chosen]

    return {
        "inputs": ports(signature.user_inputs),
        "outputs": ports(signature.user_outputs),
        "state": ports(signature.state_inputs),
        "conditions": [str(condition) for condition in signature.conditions],
    }


def _layers(graph: Graph) -> Iterator[Data]:
    """A layer is the nodes of one origin. It gives those of their values that are used outside it."""
    types, groups = graph.infer(Sizes()), dict[str, list[Node]]()
    for node in graph.nodes:
        groups.setdefault(node.origin, []).append(node)
    makers = {value: node for node in graph.nodes for value in node.outputs}
    crossing = {*graph.outputs}
    crossing |= {v for node in graph.nodes for v in node.inputs if v in makers and makers[v].origin != node.origin}
    for origin, nodes in groups.items():
        working = [node for node in nodes if not isinstance(node.op, ops.Constant | ops.Size)]
        if working:
            fed = {v: makers[v] for node in working for v in node.inputs if v in makers}
            constants = [node for node in fed.values() if isinstance(node.op, ops.Constant)]
            yield {
                "name": origin or "(between layers)",
                "ops": list(dict.fromkeys(_op_name(node.op) for node in working)),
                "shapes": [_plain(types[v].shape) for node in working for v in node.outputs if v in crossing],
                "parameters": sum(array.size for node in (*working, *constants) for array in _weights(node)),
            }


def _weights(node: Node) -> list[NDArray]:
    """Scalars are not counted, nor is the second bias that a cell keeps only as a record."""
    op = node.op
    if op.subgraph:
        return [array for each in op.subgraph.nodes for array in _weights(each)]
    record = op.cell.conventions.second_bias if isinstance(op, ops.Recurrent | ops.CellStep) else None
    return [x for x in arrays_in(op) if x.dtype.kind == "f" and x.size > 1 and x is not record]


def _op_name(op: ops.Op) -> str:
    if isinstance(op, ops.Recurrent | ops.CellStep):
        return op.cell.kind.upper()
    name = op.activation.name if isinstance(op, ops.Activate) else getattr(op, "function", type(op).__name__)
    return f"{name} pool" if isinstance(op, ops.Pool) else name.lower()


def _cell(node: Node, op: ops.Recurrent | ops.CellStep) -> Data:
    cell, run = op.cell, op if isinstance(op, ops.Recurrent) else None
    padded = run is not None and run.padding != "none"
    return {
        "layer": node.place,
        "kind": cell.kind,
        "direction": "one step" if run is None else "backward" if run.reverse else "forward",
        "input_size": cell.input_size,
        "hidden_size": cell.hidden_size,
        "equations": _equations(cell)
        | (run.model_dump(include={"padding", "padded_output"}) if run and padded else {}),
        "conventions": cell.conventions.model_dump(exclude={"second_bias"}),
    }


def _equations(cell: Cell) -> Data:
    features = {
        "activation": str(cell.activation),
        "gate_activation": None if cell.kind == "rnn" else str(cell.gate_activation),
        "reset": ("after the GEMM" if cell.reset_after else "before the GEMM") if cell.kind == "gru" else None,
        "peepholes": cell.peepholes is not None,
        "layer_norm": cell.norm is not None,
        "projection": None if cell.projection is None else cell.output_size,
        "cell_clip": cell.cell_clip,
        "projection_clip": cell.projection_clip,
    }
    return {name: value for name, value in features.items() if value}


def _decoder(place: str, op: ops.Decode) -> Data:
    searched = {"beam_width", "length_penalty"} if op.beam_width else {"after_end"}
    settings = op.model_dump(include={"end_token", "max_length", *searched})
    return {"layer": place, "search": "beam" if op.beam_width else "greedy", "vocabulary": op.vocabulary, **settings}


def _loop(place: str, op: ops.Scan) -> Data:
    working = [node.op for node in op.body.nodes if not isinstance(node.op, ops.Constant | ops.Size)]
    return {
        "layer": place,
        "steps": _plain((op.steps,))[0],
        "direction": "backward" if op.reverse else "forward",
        "states": ", ".join(shape_text(port.shape) for port in op.unpack(op.body.inputs)[0]) or "none",
        **({"stops_early": True} if op.stops else {}),
        "each_step": ", ".join(dict.fromkeys(map(_op_name, working))),
    }


def _plain(shape: Shape) -> list[int | str]:
    return [size if isinstance(size, int) else str(size) for size in shape]
