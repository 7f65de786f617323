"""The recurrent layers of a graph, and where their results end up."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from ...passes.axes import followed
from ...schema import Cell, Graph, Model, Node, dims, ops

# A node's position in the graph, followed by its position in the step if it is inside a loop or a decoder.
Path: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Site:
    """One direction of one layer."""

    path: Path
    node: Node
    op: ops.Recurrent | ops.CellStep
    layer: str

    @property
    def cell(self) -> Cell:
        return self.op.cell

    @property
    def direction(self) -> str:
        return "backward" if isinstance(self.op, ops.Recurrent) and self.op.reverse else "forward"

    def __str__(self) -> str:
        return f"{self.layer} ({self.direction})"


def nodes_with_paths(graph: Graph, prefix: Path = ()) -> Iterator[tuple[Path, Node]]:
    for index, node in enumerate(graph.nodes):
        yield (*prefix, index), node
        if node.op.subgraph:
            yield from nodes_with_paths(node.op.subgraph, (*prefix, index))


def find_layers(graph: Graph) -> list[tuple[Site, ...]]:
    """Each layer in running order, as one site or as its two directions."""
    layers: list[list[Site]] = []
    for path, node in nodes_with_paths(graph):
        if isinstance(node.op, ops.Recurrent | ops.CellStep):
            site = Site(path, node, node.op, node.place)
            if layers and len(layers[-1]) == 1 and _are_directions(graph, layers[-1][0], site):
                layers[-1].append(site)
            else:
                layers.append([site])
    return _named_apart(layers)


def _are_directions(graph: Graph, first: Site, second: Site) -> bool:
    if first.direction == second.direction or len(first.path) > 1 or len(second.path) > 1:
        return False
    fed_by_first = set(first.node.outputs)
    for node in graph.nodes[first.path[0] : second.path[0]]:
        if fed_by_first.intersection(node.inputs):
            fed_by_first.update(node.outputs)
    return first.cell.input_size == second.cell.input_size and not fed_by_first.intersection(second.node.inputs)


def _named_apart(layers: list[list[Site]]) -> list[tuple[Site, ...]]:
    """Number the layers that share a name, as those of one stacked module may."""
    uses, seen = Counter(layer[0].layer for layer in layers), Counter[str]()
    named = []
    for layer in layers:
        name = layer[0].layer
        suffix = f", layer {seen[name]}" if uses[name] > 1 else ""
        seen[name] += 1
        named.append(tuple(Site(site.path, site.node, site.op, site.layer + suffix) for site in layer))
    return named


def results_held(graph: Graph, sites: list[Site]) -> dict[int, set[tuple[Site, str]]]:
    """For each value that only rearranges results of layers, which those are: a site's "y", "h" or "c"."""
    held = {
        value: {(site, result)}
        for site in sites
        if len(site.path) == 1
        for value, result in zip(site.node.outputs, "yhc" if isinstance(site.op, ops.Recurrent) else "hc")
    }
    for node in graph.nodes:
        rearranges = isinstance(node.op, ops.Transpose | ops.Reshape | ops.Slice | ops.Concat)
        if rearranges and all(value in held for value in node.inputs):
            held[node.outputs[0]] = set().union(*(held[value] for value in node.inputs))
    return held


def time_axes(model: Model) -> list[int | None]:
    """Which axis of each output counts the steps, where one does."""
    types = model.types()
    axes: dict[int, int] = {}
    for node in model.graph.nodes:
        if own := node.op.time_axes(node.outputs):
            axes.update(own)
        elif stepped := [value for value in node.inputs if value in axes]:
            axis = followed(node, types, axes)
            before, after = types[stepped[0]].shape, types[node.outputs[0]].shape
            if axis is None and before == after:  # a flip, or a softmax over time
                axis = axes[stepped[0]]
            if axis is not None:
                axes[node.outputs[0]] = axis

    def by_name(value: int) -> int | None:
        return next((axis for axis, size in enumerate(types[value].shape) if dims.names(size) == {"time"}), None)

    return [axes.get(value, by_name(value)) for value in model.graph.outputs]
