"""Checks that a graph can be run chunk by chunk, and finds the nodes that need a memory for it.

A value either has the chunk's steps, or sums up the sequence so far, or counts the chunk's real steps, or does not
depend on the sequence at all.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ..._errors import Unsupported
from ...schema import Dim, Graph, Node, dims, ops
from ...schema.base import size_names
from ...schema.sizes import Sizes
from .carrying import Carrying
from .frames import Frames
from .places import Place, divides, moved, row_axes, sliding
from .sliding import Window
from .state_layout import Batch
from .time_axis import TimeAxis, sequence_layers

_KEEP_ENTRIES = (ops.Reshape, ops.Transpose, ops.Cast)
_WITHOUT_STREAMING = "Build without streaming, or from the part of the model before it"
_DYNAMIC_TIME = "Leave the source's time axis dynamic, and give the chunk's length in shapes"


@dataclass(frozen=True)
class Context:
    """A node needs the `width` steps that came before the chunk, along an axis of one of its inputs."""

    position: int
    axis: int
    width: int
    chunk: Dim


@dataclass
class Timeline:
    # By their first output: the nodes that look back, and with no Context, layers and slices of the first steps.
    remembering: dict[int, Context | None] = field(default_factory=dict)
    # The layers among them whose state the model already carries. A Scan's states each go by their final value.
    carried: set[int] = field(default_factory=set)


def find_timeline(graph: Graph, carried: Collection[tuple[int, int]], time: TimeAxis, batch: Batch) -> Timeline:
    """`carried` pairs each state input that the model already has with its next value."""
    return _Checker(graph, carried, time, batch).run()


def refusal(node: Node, fault: str, remedy: str = _WITHOUT_STREAMING) -> Unsupported:
    return Unsupported(
        f"{node.place}: {type(node.op).__name__} {fault}, so chunks would not give the whole sequence's result. "
        f"{remedy}"
    )


class _Checker:
    def __init__(self, graph: Graph, carried: Collection[tuple[int, int]], time: TimeAxis, batch: Batch) -> None:
        self.batch = batch
        self.graph, self.time, self.types = graph, time.size, graph.infer(Sizes())
        self.makers = {value: node for node in graph.nodes for value in node.outputs}
        self.carrying, self.timeline = Carrying(graph, self.types, carried), Timeline()
        self.places = {value: Place(axis, time.size) for value, axis in time.axes.items()}
        self.lengthened_by: dict[int, Node] = {}  # for values with surplus steps, which a later slice may drop
        self.summaries = {value for value, _ in carried}
        # A model that takes one frame in a call may well have a layer that runs only within that frame.
        self.has_unexplained_state = bool(carried) and time.size != 1
        self.lengths = {self._origin(node.inputs[1]) for node in sequence_layers(graph) if _has_lengths(node)}
        self.lengths -= {*self.makers, *self.places}

    def run(self) -> Timeline:
        for node in self.graph.nodes:
            if self.time == 1:
                self._single_step(node)
            elif isinstance(node.op, ops.Recurrent) and not self._is_within_frames(node):
                self._recurrent(node, node.op)
            elif isinstance(node.op, ops.Scan) and any(value in self.places for value in node.inputs):
                self._scan(node, node.op)
            elif not self.lengths.isdisjoint(node.inputs):
                if not isinstance(node.op, _KEEP_ENTRIES):
                    raise refusal(node, "uses the lengths, which count only one chunk's steps")
                self.lengths.update(node.outputs)
            elif any(value in self.places for value in node.inputs):
                self._with_steps(node)
            else:
                self._without_steps(node)
        for value in self.graph.outputs:
            if value in self.lengthened_by:
                raise refusal(self.lengthened_by[value], "gives an output whose steps are not the input's")
            if (place := self.places.get(value)) and place.outer != 1:
                self._check_merged_output(value, place)
        if self.has_unexplained_state and not self.timeline.carried:
            raise refusal(
                sequence_layers(self.graph)[0], "runs along an axis that the model's own state does not follow"
            )
        return self.timeline

    def _check_merged_output(self, value: int, place: Place) -> None:
        """Steps that lie row after row are still the chunk's. Tiled ones, say, would not join into the whole."""
        if self.batch.leads(value, place):
            return
        merged = {each for each, its in self.places.items() if its.outer != 1}
        while earlier := [each for each in self.makers[value].inputs if each in merged]:
            value = earlier[0]
        raise refusal(self.makers[value], "lays several runs of the steps end to end, as a tile along time does")

    def _single_step(self, node: Node) -> None:
        """With one step in a call, nothing can look along time, but nor can time be told from other axes of 1."""
        op, sequences = node.op, node.op.sequences(node.inputs)
        if isinstance(op, ops.Recurrent | ops.Scan) and sequences and self.types[sequences[0]].shape[0] == 1:
            self._remember_state(node, op)
        self._refuse_padded_ones(node, but=None)
        if isinstance(op, ops.Gather | Frames) and (padding := self.makers.get(node.inputs[0])):
            pad = padding.op
            if isinstance(pad, ops.Pad) and (pad.axis, pad.after) == (op.axis, 0):
                raise refusal(padding, "pads the front of a call's only frame, whose hop is not known", _DYNAMIC_TIME)

    def _refuse_padded_ones(self, node: Node, but: int | None) -> None:
        op, shape = node.op, self.types[node.inputs[0]].shape if node.inputs else ()
        pads = enumerate(op.pads, 2) if isinstance(op, ops.Convolve | ops.Pool) else []
        padded = [op.axis] if isinstance(op, ops.Pad) else [axis for axis, pad in pads if pad != (0, 0)]
        if isinstance(op, ops.ConvolveTransposed):
            padded = [axis for axis in range(2, len(shape)) if op.kernel.shape[axis] > op.strides[axis - 2]]
        if any(shape[axis] == 1 and axis != but for axis in padded):
            raise refusal(node, "pads an axis that may be time, which the source fixes at one step", _DYNAMIC_TIME)

    def _is_within_frames(self, node: Node) -> bool:
        """Whether the steps lie in a layer's batch, as when it runs across the frequency bands of each frame."""
        place = self.places.get(node.inputs[0])
        return place is not None and place.axis == 1 and (place.steps, self.types[node.inputs[0]].shape[0]) != (1, 1)

    def _recurrent(self, node: Node, op: ops.Recurrent) -> None:
        x, padding, state = op.unpack(node.inputs)
        is_carried = self.carrying.hands_over(node.outputs[1:], state)
        has_steps = any(value in self.places or value in self.lengths for value in node.inputs)
        if x in self.summaries and not has_steps and not is_carried:
            self.summaries.update(node.outputs)  # a decoder, which starts anew in each call
            return
        steps = self._steps_of(node)
        if op.padding == "lengths" and (padding not in self.lengths or steps.steps != self.time):
            raise refusal(node, "takes lengths that are not simply an input")
        if not is_carried and any(each in self.summaries or each in self.places for each in state):
            raise refusal(node, "starts from a state that depends on later steps")
        self._remember_state(node, op)
        self.places[node.outputs[0]] = steps
        self.summaries.update(node.outputs[1:])

    def _scan(self, node: Node, op: ops.Scan) -> None:
        states, sequences, context = op.unpack(node.inputs)
        finals, outputs = op.split(node.outputs)
        if not sequences or self._depends_on_time(op.body) or any(value in self.places for value in context):
            raise refusal(node, "looks along time")
        if not self.summaries.isdisjoint(context) or not self.lengths.isdisjoint(node.inputs):
            raise refusal(node, "joins each step with a value that depends on later steps")
        for state, final in zip(states, finals):
            is_late = state in self.summaries or state in self.places
            if is_late and not self.carrying.hands_over([final], [state]):
                raise refusal(node, "starts from a state that depends on later steps")
        self.places.update(dict.fromkeys(outputs, self._steps_of(node)))
        self._remember_state(node, op)
        self.summaries.update(finals)

    def _steps_of(self, node: Node) -> Place:
        """Those of a layer, which must be the chunk's."""
        sequences = node.op.sequences(node.inputs)
        steps = Place(0, self.types[sequences[0]].shape[0])
        for value in sequences:
            if value in self.lengthened_by:
                raise refusal(self.lengthened_by[value], f"adds steps to the sequence that {node.place} runs over")
            place = self.places.get(value)
            if not place or not (replace(place, is_uniform=False) == steps or place.steps == steps.steps == 1):
                raise refusal(node, "does not run over the same steps as the model's input")
        return steps

    def _remember_state(self, node: Node, op: ops.Recurrent | ops.Scan) -> None:
        if op.reverse:
            raise refusal(node, "runs backwards in time")
        self.timeline.remembering[node.outputs[0]] = None
        if isinstance(op, ops.Scan):
            states = zip(op.unpack(node.inputs)[0], node.outputs)
            self.timeline.carried.update(new for old, new in states if self.carrying.hands_over([new], [old]))
        elif self.carrying.hands_over(node.outputs[1:], op.unpack(node.inputs)[2]):
            self.timeline.carried.add(node.outputs[0])

    def _with_steps(self, node: Node) -> None:
        first = next(self.places[value] for value in node.inputs if value in self.places)
        has_own_context = self._has_own_context(node)
        self.has_unexplained_state &= not has_own_context
        if not self.summaries.isdisjoint(node.inputs) and not has_own_context:
            raise refusal(node, "joins each step with a value that depends on later steps")
        if self._takes_last_steps(node):
            self.summaries.update(node.outputs)
            return
        if self._takes_first_steps(node):
            self.timeline.remembering[node.outputs[0]] = None
            return
        if first.steps == 1:
            self._refuse_padded_ones(node, but=first.axis)
        if (
            isinstance(node.op, ops.Slice | ops.Pad | Frames)
            and node.op.axis != first.axis
            and self._depends_on_time(node.op)
        ):
            raise refusal(node, "depends on the sequence's length")
        if (window := sliding(node, self.types, self.places)) and not has_own_context:
            self._check_sliding(node, window)
        found = moved(node, self.types, self.places)
        if not found or any(self._has_time_elsewhere(value, place) for value, place in found.items()):
            raise refusal(node, "looks along time")
        place = found[node.outputs[0]]
        spare = place.surplus - place.unsure
        if self._depends_on_time(spare) or dims.bounds(spare)[0] < 0:
            raise refusal(node, "looks ahead in time, or drops steps")
        self._check_other_inputs(node, place.axis)
        self.places.update(found)
        if not place.is_whole:
            earlier = [self.lengthened_by[value] for value in node.inputs if value in self.lengthened_by]
            self.lengthened_by.update(dict.fromkeys(found, (earlier or [node])[0]))

    def _check_sliding(self, node: Node, window: Window) -> None:
        op = node.op
        position, place = next((at, self.places[each]) for at, each in enumerate(node.inputs) if each in self.places)
        if window.stride < 1 or not isinstance(window.reach, int):
            raise refusal(node, "skips or reverses steps")
        if not divides(window.stride, place.chunk):
            raise refusal(node, f"has a stride of {window.stride}, which does not divide a chunk's {place.chunk} steps")
        if window.context == 0:
            return
        if isinstance(op, ops.Pool):
            raise refusal(node, "has padding of its own in time")
        if not isinstance(window.context, int):
            raise refusal(node, "pads time by an amount that is not fixed")
        if isinstance(op, ops.Pad) and op.mode == "reflect" and place.unsure != 0:
            raise refusal(node, "reflects steps that may have seen padding in place of the future")
        self.timeline.remembering[node.outputs[0]] = Context(position, place.axis, window.context, place.chunk)

    def _has_own_context(self, node: Node) -> bool:
        """Whether the node puts a state of the model's own, which holds the steps before, in front of the chunk."""
        op = node.op
        if not isinstance(op, ops.Concat) or len(node.inputs) != 2 or node.inputs[0] not in self.summaries:
            return False
        place = self.places[node.inputs[1]]
        is_along_time = (place.axis, place.outer) == (op.axis, 1)
        return is_along_time and self.carrying.keeps_context(node.outputs[0], node.inputs[0], op.axis, place.chunk)

    def _check_other_inputs(self, node: Node, axis: int) -> None:
        """A table of positions has the chunk's length, but would start again with every chunk."""
        op, types = node.op, [self.types[value] for value in node.inputs]
        for position, value in enumerate(node.inputs):
            if value in self.places:
                continue
            if isinstance(op, ops.PlainOp):
                along = [own for own in range(types[position].rank) if op.follow(types, position, own) == axis]
            elif isinstance(op, ops.Recurrent | ops.CellStep):
                along = [row_axes(node)[value] if isinstance(op, ops.Recurrent) else 0]
            else:
                raise refusal(node, "looks along time")
            if not all(self._is_uniform(value, own) for own in along):
                raise refusal(node, "uses a value that depends on the position in the sequence")

    def _without_steps(self, node: Node) -> None:
        is_summary = not self.summaries.isdisjoint(node.inputs)
        op = node.op
        if is_summary:
            self.summaries.update(node.outputs)
        if not self._depends_on_time(op):
            return
        if is_summary or not isinstance(op, ops.Broadcast):
            raise refusal(node, "depends on the sequence's length")
        (axis, steps), *others = [(axis, size) for axis, size in enumerate(op.shape) if self._depends_on_time(size)]
        surplus = dims.substitute(steps, dict.fromkeys(dims.names(self.time), 0))
        if others:
            raise refusal(node, "depends on the sequence's length")
        self.places[node.outputs[0]] = Place(axis, steps, surplus=surplus, is_uniform=True)
        if surplus != 0:
            self.lengthened_by[node.outputs[0]] = node

    def _takes_last_steps(self, node: Node) -> bool:
        """As many as the shortest chunk gives."""
        op, place = node.op, self.places.get(node.inputs[0])
        if place is None or place.unsure or not isinstance(op, ops.Slice | ops.Gather) or op.axis != place.axis:
            return False
        if self.types[node.inputs[0]].shape[op.axis] != place.steps:
            return False
        if isinstance(op, ops.Slice):
            is_at_hand = isinstance(op.size, int) and dims.bounds(place.surplus + 1 - op.size)[0] >= 0
            return is_at_hand and op.step == 1 and op.start + op.size == place.steps
        indices = self._constant(node.inputs[1])
        return indices is not None and set(indices.value.flat) == {place.steps - 1}

    def _takes_first_steps(self, node: Node) -> bool:
        """A fixed number of them, which the first chunk gives. In a fixed length, they cannot be told from a cut."""
        op, place = node.op, self.places.get(node.inputs[0])
        if place is None or place.unsure or not isinstance(op, ops.Slice) or op.axis != place.axis:
            return False
        is_alone = self.types[node.inputs[0]].shape[op.axis] == place.steps
        return is_alone and self._depends_on_time(place.steps) and not size_names(op)

    def _has_time_elsewhere(self, value: int, place: Place) -> bool:
        others = tuple(size for axis, size in enumerate(self.types[value].shape) if axis != place.axis)
        return self._depends_on_time((*others, place.outer))

    def _is_uniform(self, value: int, axis: int) -> bool:
        shape, maker = self.types[value].shape, self.makers.get(value)
        if constant := self._constant(value):
            return bool((constant.value == constant.value.take([0], axis)).all())
        if maker and isinstance(maker.op, ops.Broadcast):
            own = axis - len(shape) + self.types[maker.inputs[0]].rank
            return own < 0 or self._is_uniform(maker.inputs[0], own)
        if maker and isinstance(maker.op, ops.Reshape | ops.Transpose | ops.Slice) and shape[axis] != 1:
            source = self.types[maker.inputs[0]]
            axes = [own for own in range(source.rank) if maker.op.follow([source], 0, own) == axis]
            return bool(axes) and self._is_uniform(maker.inputs[0], axes[0])
        return shape[axis] == 1

    def _constant(self, value: int) -> ops.Constant | None:
        maker = self.makers.get(value)
        return maker.op if maker and isinstance(maker.op, ops.Constant) else None

    def _depends_on_time(self, item: object) -> bool:
        return not size_names(item).isdisjoint(dims.names(self.time))

    def _origin(self, value: int) -> int:
        while (maker := self.makers.get(value)) and isinstance(maker.op, _KEEP_ENTRIES):
            value = maker.inputs[0]
        return value


def _has_lengths(node: Node) -> bool:
    return isinstance(node.op, ops.Recurrent) and node.op.padding == "lengths"
