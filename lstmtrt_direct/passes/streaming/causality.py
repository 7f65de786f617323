"""Checks that a graph can be run chunk by chunk, and finds the nodes that need a memory for it.

A value either has the chunk's steps, or sums up the sequence so far, or counts the chunk's real steps, or does not
depend on the sequence at all.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from ..._errors import Unsupported
from ...schema import Dim, Graph, Node, dims, ops
from ...schema.base import size_names
from ...schema.sizes import Sizes
from .places import Place, moved, time_inputs

_KEEP_ENTRIES = (ops.Reshape, ops.Transpose, ops.Cast)


@dataclass
class Timeline:
    time: Dim  # a chunk's length
    batch: Dim
    # By their first output, the Recurrent nodes and those that pad the start of time, each with its axis of time.
    remembering: dict[int, int] = field(default_factory=dict)


def find_timeline(graph: Graph, carried: Collection[tuple[int, int]]) -> Timeline:
    """`carried` pairs each state input that the model already has with its next value."""
    return _Checker(graph, carried).run()


def refusal(node: Node, fault: str) -> Unsupported:
    return Unsupported(
        f"{node.place}: {type(node.op).__name__} {fault}, so chunks would not give the whole sequence's result. "
        "Build without streaming, or from the part of the model before it"
    )


def is_carried(node: Node, carried: Collection[tuple[int, int]]) -> bool:
    """Whether the model already hands this Recurrent node's state from call to call."""
    assert isinstance(node.op, ops.Recurrent)
    state = node.op.unpack(node.inputs)[2]
    return bool(state) and all(pair in carried for pair in zip(state, node.outputs[1:]))


class _Checker:
    def __init__(self, graph: Graph, carried: Collection[tuple[int, int]]) -> None:
        self.graph, self.carried, self.types = graph, carried, graph.infer(Sizes())
        self.makers = {value: node for node in graph.nodes for value in node.outputs}
        self.recurrent = [node for node in graph.nodes if isinstance(node.op, ops.Recurrent)]
        time, batch, _ = self.types[self.recurrent[0].inputs[0]].shape
        self.places = {} if time == 1 else time_inputs(graph, self.types, self.recurrent[0])
        self.timeline = Timeline(next((place.steps for place in self.places.values()), time), batch)
        self.summaries = {value for value, _ in carried}
        self.lengths = {self._origin(node.inputs[1]) for node in self.recurrent if _has_lengths(node)}
        self.lengths -= set(self.makers)

    def run(self) -> Timeline:
        for node in self.graph.nodes:
            if self.timeline.time == 1:
                self._single_step(node)
            elif isinstance(node.op, ops.Recurrent):
                self._recurrent(node, node.op)
            elif not self.lengths.isdisjoint(node.inputs):
                if not isinstance(node.op, _KEEP_ENTRIES):
                    raise refusal(node, "uses the lengths, which count only one chunk's steps")
                self.lengths.update(node.outputs)
            elif any(value in self.places for value in node.inputs):
                self._with_steps(node)
            else:
                self._without_steps(node)
        for value in self.graph.outputs:
            if value in self.makers and value in self.places and not self._is_whole(self.places[value]):
                raise refusal(self.makers[value], "gives an output whose steps are not the input's")
        return self.timeline

    def _single_step(self, node: Node) -> None:
        """With one step in a call, nothing can look along time, but nor can time be told from other axes of 1."""
        op, shape = node.op, self.types[node.inputs[0]].shape if node.inputs else ()
        if isinstance(op, ops.Recurrent) and shape[0] == 1:
            self._remember_state(node, op)
        pads = enumerate(op.pads, 2) if isinstance(op, ops.Convolve | ops.Pool) else []
        padded = [op.axis] if isinstance(op, ops.Pad) else [axis for axis, pad in pads if pad != (0, 0)]
        if any(shape[axis] == 1 for axis in padded):
            raise refusal(node, "pads an axis that may be time, which the source fixes at one step")

    def _recurrent(self, node: Node, op: ops.Recurrent) -> None:
        x, padding, state = op.unpack(node.inputs)
        has_steps = any(value in self.places or value in self.lengths for value in node.inputs)
        if x in self.summaries and not has_steps and not is_carried(node, self.carried):
            self.summaries.update(node.outputs)  # a decoder, which starts anew in each call
            return
        steps = Place(0, self.timeline.time)
        if self.places.get(x) != steps or (op.padding == "mask" and self.places.get(node.inputs[1]) != steps):
            raise refusal(node, "does not run over the same steps as the model's input")
        if op.padding == "lengths" and padding not in self.lengths:
            raise refusal(node, "takes lengths that are not simply an input")
        if not is_carried(node, self.carried) and any(each in self.summaries or each in self.places for each in state):
            raise refusal(node, "starts from a state that depends on later steps")
        self._remember_state(node, op)
        self.places[node.outputs[0]] = steps
        self.summaries.update(node.outputs[1:])

    def _remember_state(self, node: Node, op: ops.Recurrent) -> None:
        if op.reverse:
            raise refusal(node, "runs backwards in time")
        self.timeline.remembering[node.outputs[0]] = 0

    def _with_steps(self, node: Node) -> None:
        if not self.summaries.isdisjoint(node.inputs):
            raise refusal(node, "joins each step with a value that depends on later steps")
        if self._takes_last_step(node):
            self.summaries.update(node.outputs)
            return
        place = moved(node, self.types, self.places)
        if place is None or sum(map(self._depends_on_time, self.types[node.outputs[0]].shape)) > 1:
            raise refusal(node, "looks along time")
        if node.inputs[0] in self.places:
            self._check_sliding(node, self.places[node.inputs[0]].axis)
        ahead = place.steps - place.unsure - self.timeline.time
        if not isinstance(ahead, int) or ahead < 0:
            raise refusal(node, "looks ahead in time, or drops steps")
        self._check_other_inputs(node, place.axis)
        self.places[node.outputs[0]] = place

    def _check_sliding(self, node: Node, axis: int) -> None:
        before: Dim = 0
        op, stride, pads_zeros = node.op, 1, True
        if isinstance(op, ops.Slice | ops.Pad) and op.axis != axis and self._depends_on_time(op):
            raise refusal(node, "depends on the sequence's length")
        if isinstance(op, ops.Slice) and op.axis == axis:
            stride = op.step if isinstance(op.start, int) else 0
        elif isinstance(op, ops.Pad) and op.axis == axis:
            before, pads_zeros = op.before, (op.mode, op.value) == ("constant", 0)
        elif isinstance(op, ops.Convolve | ops.Pool) and axis >= 2:
            before, stride, pads_zeros = op.pads[axis - 2][0], op.strides[axis - 2], isinstance(op, ops.Convolve)
        if stride != 1:
            raise refusal(node, "skips or reverses steps")
        if before != 0:
            if not pads_zeros or not isinstance(before, int):
                raise refusal(node, "pads time with something other than a fixed number of zeros")
            self.timeline.remembering[node.outputs[0]] = axis

    def _check_other_inputs(self, node: Node, axis: int) -> None:
        """A table of positions has the chunk's length, but would start again with every chunk."""
        types = [self.types[value] for value in node.inputs]
        for position, value in enumerate(node.inputs):
            if value not in self.places and not isinstance(node.op, ops.PlainOp):
                raise refusal(node, "looks along time")
            if value not in self.places and isinstance(node.op, ops.PlainOp):
                for own in range(types[position].rank):
                    if node.op.follow(types, position, own) == axis and not self._is_uniform(value, own):
                        raise refusal(node, "uses a value that depends on the position in the sequence")

    def _without_steps(self, node: Node) -> None:
        is_summary = not self.summaries.isdisjoint(node.inputs)
        op, time = node.op, self.timeline.time
        if is_summary:
            self.summaries.update(node.outputs)
        if self._depends_on_time(op):
            repeats = isinstance(op, ops.Broadcast) and list(filter(self._depends_on_time, op.shape)) == [time]
            if is_summary or not repeats:
                raise refusal(node, "depends on the sequence's length")
            self.places[node.outputs[0]] = Place(self.types[node.outputs[0]].shape.index(time), time)

    def _takes_last_step(self, node: Node) -> bool:
        op, place = node.op, self.places.get(node.inputs[0])
        if place is None or place.unsure or not isinstance(op, ops.Slice | ops.Gather) or op.axis != place.axis:
            return False
        if self.types[node.inputs[0]].shape[op.axis] != place.steps:
            return False
        if isinstance(op, ops.Slice):
            return (op.start, op.size) == (place.steps - 1, 1)
        indices = self._constant(node.inputs[1])
        return indices is not None and set(indices.value.flat) == {place.steps - 1}

    def _is_whole(self, place: Place) -> bool:
        return (place.steps, place.unsure) == (self.timeline.time, 0)

    def _is_uniform(self, value: int, axis: int) -> bool:
        shape, maker = self.types[value].shape, self.makers.get(value)
        if constant := self._constant(value):
            return bool((constant.value == constant.value.take([0], axis)).all())
        if maker and isinstance(maker.op, ops.Broadcast):
            own = axis - len(shape) + self.types[maker.inputs[0]].rank
            return own < 0 or self._is_uniform(maker.inputs[0], own)
        return shape[axis] == 1

    def _constant(self, value: int) -> ops.Constant | None:
        maker = self.makers.get(value)
        return maker.op if maker and isinstance(maker.op, ops.Constant) else None

    def _depends_on_time(self, item: object) -> bool:
        return not size_names(item).isdisjoint(dims.names(self.timeline.time))

    def _origin(self, value: int) -> int:
        while (maker := self.makers.get(value)) and isinstance(maker.op, _KEEP_ENTRIES):
            value = maker.inputs[0]
        return value


def _has_lengths(node: Node) -> bool:
    return isinstance(node.op, ops.Recurrent) and node.op.padding == "lengths"
