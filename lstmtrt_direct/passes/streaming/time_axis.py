"""Finds the axis of the inputs that a stream is cut along, and the multiple of steps that its chunks must have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..._errors import Error
from ...schema import Dim, Graph, Node, Port, dims
from ...schema.sizes import Sizes
from .places import Place, Types, trail

_MOST_ROUNDS = 8


@dataclass(frozen=True)
class TimeAxis:
    size: Dim  # a chunk's length
    axes: dict[int, int]  # by the inputs that are cut into chunks
    doubt: str = ""  # says what was chosen, if recurrent layers run along another axis too


@dataclass(frozen=True)
class _Candidate:
    port: Port
    axis: int
    places: dict[int, Place]
    layers: list[Node]  # those that run along it

    @property
    def size(self) -> Dim:
        return self.port.shape[self.axis]


def sequence_layers(graph: Graph) -> list[Node]:
    """Not a loop that only counts its own steps, as a decoder does."""
    from_inputs = {port.value for port in graph.inputs}
    for node in graph.nodes:
        if not from_inputs.isdisjoint(node.inputs):
            from_inputs.update(node.outputs)
    return [node for node in graph.nodes if not from_inputs.isdisjoint(node.op.sequences(node.inputs))]


def find_time_axis(graph: Graph, state_count: int, stated: int | None) -> TimeAxis:
    types, layers = graph.infer(Sizes()), sequence_layers(graph)
    ports = graph.inputs[: len(graph.inputs) - state_count]
    candidates = _candidates(graph, types, ports)
    used = [each for each in candidates if each.layers]
    first_steps = _steps(layers[0], types)
    lead = next((each for each in used if any(layer is layers[0] for layer in each.layers)), None)
    if lead is None and first_steps == 1:
        return TimeAxis(1, {})
    if lead and (single := _single_step_axis(lead, layers, types)) is not None and stated != lead.axis:
        return TimeAxis(1, {}, _doubt(lead.port, single, [lead]) if stated is None else "")
    # If no axis gets as far as the layer, following one of its size shows the op that is in the way.
    lead = lead or next((each for each in candidates if each.size == first_steps), None)
    if lead is None:
        return TimeAxis(first_steps, {})
    rivals = [each for each in used if each.port is lead.port] or [lead]
    chosen = _likeliest(rivals, layers) if stated is None else _stated(rivals, stated)
    others = [each for each in rivals if each is not chosen]
    doubt = _doubt(chosen.port, chosen.axis, others) if others and stated is None else ""
    return TimeAxis(chosen.size, _cut_with(chosen, candidates), doubt)


def time_axes_without_layers(graph: Graph, stated: int | None) -> list[TimeAxis]:
    """Each axis of the first input that could be time, with those of the other inputs that would be cut along."""
    types, first = graph.infer(Sizes()), graph.inputs[0]
    candidates = _candidates(graph, types, graph.inputs)
    leads = [each for each in candidates if each.port is first and each.size != dims.symbol("batch")]
    leads = [each for each in leads if stated in (None, each.axis, each.axis - len(first.shape))]
    if stated is not None and not leads:
        raise Error(f"time_axis is {stated}, but {first.name!r} has shape {first.shape}; give an axis of several steps")
    return [TimeAxis(lead.size, _cut_with(lead, candidates)) for lead in leads]


def chunk_multiple(graph: Graph, time: Dim) -> int:
    """The least number of steps that every stride divides, which makes every size linear in the chunk's length."""
    sizes = {size for tensor in graph.infer(Sizes()).values() for size in tensor.shape}
    multiple = 1
    for _ in range(_MOST_ROUNDS):
        divisors = {1}

        def divide(a: Dim, b: Dim, found: set[int] = divisors) -> Dim:
            if isinstance(b, int) and dims.names(a) == dims.names(time):
                found.add(b)
            return a // b

        for size in sizes:
            scaled = dims.substitute(size, dict.fromkeys(dims.names(time), multiple * time))
            dims.fold(scaled, dims.symbol, int, divide, dims.minimum)
        if divisors == {1}:
            break
        multiple *= math.lcm(*divisors)
    return multiple


def _steps(layer: Node, types: Types) -> Dim:
    return layer.op.time_size([types[value] for value in layer.inputs]) or 0


def _candidates(graph: Graph, types: Types, ports: Sequence[Port]) -> list[_Candidate]:
    return [_candidate(graph, types, port, axis) for port in ports for axis, n in enumerate(port.shape) if n != 1]


def _candidate(graph: Graph, types: Types, port: Port, axis: int) -> _Candidate:
    """A dynamic axis is known by its name. A fixed size does not say what it is, so it has to be followed."""
    size = port.shape[axis]
    places = trail(graph, types, {port.value: Place(axis, size)})

    def runs_along(layer: Node) -> bool:
        if isinstance(size, int):
            return any(value in places and places[value].axis == 0 for value in layer.op.sequences(layer.inputs))
        return str(size) in dims.names(_steps(layer, types))

    return _Candidate(port, axis, places, list(filter(runs_along, sequence_layers(graph))))


def _single_step_axis(lead: _Candidate, layers: list[Node], types: Types) -> int | None:
    """The axis of time, if the source takes one frame in a call and runs first over the parts of that frame."""
    single = [layer.op.sequences(layer.inputs)[0] for layer in layers if _steps(layer, types) == 1]
    ones = [axis for axis, size in enumerate(lead.port.shape) if size == 1]
    is_across = any(value in lead.places and lead.places[value].axis == 1 for value in single)
    # Otherwise a layer of one step may be a decoder's, and an axis of 1 in front the batch.
    return next((axis for axis in reversed(ones) if single and (is_across or 0 < axis < lead.axis)), None)


def _doubt(port: Port, axis: int, others: list[_Candidate]) -> str:
    axes = " or ".join(str(each.axis) for each in others)
    return f"axis {axis} of {port.name!r} is taken for time, though layers run along axis {axes} too"


def _likeliest(rivals: list[_Candidate], layers: list[Node]) -> _Candidate:
    """Time tends to be run forwards only, to be dynamic, to be the earlier axis and to be the later layer's."""
    order = {layer.outputs: position for position, layer in enumerate(layers)}
    last = max(rivals, key=lambda each: max((order[layer.outputs] for layer in each.layers), default=0))

    def signs(each: _Candidate) -> tuple[int, bool]:
        is_forward = not any(getattr(layer.op, "reverse", False) for layer in each.layers)
        is_dynamic = not isinstance(each.size, int)
        return is_forward + is_dynamic + (each is rivals[0]) + (each is last), is_dynamic

    return max(rivals, key=signs)


def _stated(rivals: list[_Candidate], stated: int) -> _Candidate:
    port = rivals[0].port
    for each in rivals:
        if stated in (each.axis, each.axis - len(port.shape)):
            return each
    axes = " and ".join(str(each.axis) for each in rivals)
    raise Error(f"time_axis is {stated}, but the recurrent layers run along axis {axes} of {port.name!r}")


def _cut_with(chosen: _Candidate, candidates: list[_Candidate]) -> dict[int, int]:
    axes = {each.port.value: each.axis for each in candidates if _goes_with(each, chosen)}
    return {**axes, chosen.port.value: chosen.axis}


def _goes_with(other: _Candidate, chosen: _Candidate) -> bool:
    """Whether another input's axis is cut along with the chosen one."""
    if other.size != chosen.size or not isinstance(chosen.size, int):
        return other.size == chosen.size
    shared = [other.places[value].axis == place.axis for value, place in chosen.places.items() if value in other.places]
    return all(shared) if shared else bool(other.layers)
