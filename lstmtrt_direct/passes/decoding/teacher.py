"""Makes a teacher-forced encoder-decoder, which is given all its target tokens at once, decode by itself."""

from collections.abc import Sequence
from typing import Any

from ..._errors import Error, Unsupported
from ...schema import Builder, Dim, Model, Node, Port, Value, compose, dims, ops
from ...schema.base import STORED_TYPE, size_names, with_sizes
from ...schema.model import Output
from ..axes import followed
from .search import decoder

_BY_HAND = "Write an encoder and a one-step decoder, and join them with lt.decoder"


def target_input(model: Model) -> int:
    """The position of the input whose steps become those of the first output."""
    if len(model.inputs) < 2 or len(model.output_ports()[0].shape) != 3:
        raise Error(
            "to decode, a model must take a source and its target tokens, and give scores of shape "
            f"(batch, time, vocabulary); this one is {model}. {_BY_HAND}"
        )
    timelines = {at: _Timeline(model, port) for at, port in enumerate(model.inputs) if len(port.shape) > 1}
    if found := [at for at, timeline in timelines.items() if timeline.obstacle is None]:
        return found[-1]
    raise timelines[max(timelines)].refusal() if timelines else Error("none of the model's inputs is a sequence")


def decoded(model: Model, target: int, **search: Any) -> Model:
    """`search` holds the arguments of `decoder`. The target's time axis must be dynamic."""
    if model.state_count:
        raise Unsupported("a stateful model cannot be made to decode")
    port = model.inputs[target]
    others = tuple(each for each in model.inputs if each is not port)
    if isinstance(time := port.shape[1], int) or str(time) in size_names(others):
        reasons = [each.reason for each in model.fixed_axes if (each.input, each.axis) == (port.name, 1)]
        raise Unsupported(
            f"the decoder cannot take one token at a time, since the length of {port.name!r} is tied to {time}"
            + "".join(f" ({reason})" for reason in reasons)
            + f". {_BY_HAND}"
        )
    if (timeline := _Timeline(model, port)).obstacle is not None:
        raise timeline.refusal()
    split = _Split(model, port, timeline)
    kept = tuple(each for each in model.conditions if str(time) not in size_names(each))
    fixed = tuple(each for each in model.fixed_axes if each.input != port.name)
    encoder = model.model_copy(update={**split.encoder(), "conditions": kept, "fixed_axes": fixed})
    step = model.model_copy(update={**split.step(), "conditions": (), "fixed_axes": ()})
    result = decoder(encoder, step, states=split.state_positions, **search)
    return _with_plain_time(result)


class _Timeline:
    """Follows the time axis of an input to the first output."""

    def __init__(self, model: Model, port: Port) -> None:
        self._port, self._types = port, model.types()
        self._time = dims.names(port.shape[1])
        self.axes = {port.value: 1}  # the values whose step t depends on no later step, by the position of time
        self._mixed: dict[int, Node] = {}  # the others that depend on the input, by the node that is to blame
        for node in model.graph.nodes:
            self._follow(node)
        scores = model.graph.outputs[0]
        self.obstacle: str | None = None
        if scores in self._mixed:
            self.obstacle = f"{self._mixed[scores].place} does not go through them one by one, from the first on"
        elif self.axes.get(scores) != 1:
            self.obstacle = "the first output does not have one entry for each of them"

    def refusal(self) -> Unsupported:
        return Unsupported(f"the model cannot decode the tokens of {self._port.name!r}: {self.obstacle}. {_BY_HAND}")

    def is_decoding(self, node: Node) -> bool:
        return any(value in self.axes for value in node.outputs)

    def _follow(self, node: Node) -> None:
        op, marked = node.op, [value for value in node.inputs if value in self.axes]
        blamed = next((self._mixed[value] for value in node.inputs if value in self._mixed), None)
        if not (marked or blamed or self._time & size_names(op)):
            return
        axes = {} if blamed else self._output_axes(node, bool(marked))
        self.axes |= axes
        self._mixed |= {value: blamed or node for value in node.outputs if value not in axes}

    def _output_axes(self, node: Node, is_marked: bool) -> dict[int, int]:
        op = node.op
        if isinstance(op, ops.Recurrent | ops.Scan):
            sequences, outputs = _sequences(node)
            in_order = not op.reverse and not getattr(op, "stops", False) and getattr(op, "padding", "") != "lengths"
            others = set(node.inputs) - set(sequences)
            fits = all(self.axes.get(value) == 0 for value in sequences) and not others & self.axes.keys()
            return dict.fromkeys(outputs, 0) if in_order and fits else {}
        if is_marked:
            axis = followed(node, self._types, self.axes)
        else:  # it has the length alone from the input
            spread = [at for at, size in enumerate(self._types[node.outputs[0]].shape) if self._time & dims.names(size)]
            axis = spread[0] if isinstance(op, ops.Broadcast) and len(spread) == 1 else None
        return {} if axis is None else dict.fromkeys(node.outputs, axis)


def _sequences(node: Node) -> tuple[Sequence[int], Sequence[int]]:
    """The inputs and the outputs of a loop that have an entry for each step."""
    if isinstance(node.op, ops.Scan):
        return node.inputs[node.op.carried :][: node.op.scanned], node.op.split(node.outputs)[1]
    assert isinstance(node.op, ops.Recurrent)
    x, padding, _ = node.op.unpack(node.inputs)
    return [x] if padding is None else [x, padding], node.outputs[:1]


class _Split:
    """The nodes that see the targets, for one token and with their states as inputs, and all the others."""

    def __init__(self, model: Model, port: Port, timeline: _Timeline) -> None:
        graph = model.graph.model_copy(update={"outputs": model.graph.outputs[:1]}).pruned()
        graph = with_sizes(graph, {str(port.shape[1]): 1})
        self._encoder, self._step = Builder(), Builder()
        self._encoder.sizes.solving = self._step.sizes.solving = False
        self._outer = {
            each.value: self._encoder.input(each.name, each.dtype, each.shape)
            for each in graph.inputs
            if each.value != port.value
        }
        self._inner = {port.value: self._step.input(port.name, port.dtype, (port.shape[0], 1, *port.shape[2:]))}
        self._fed: list[Value] = []
        self._updates: list[Value] = []
        self.state_positions: list[int] = []
        for value in list(self._outer.values()):  # so that the step can read every size off its inputs
            self._fed_input(value)
        for node in graph.nodes:
            is_decoding = timeline.is_decoding(node)
            with (self._step if is_decoding else self._encoder).at(node.origin):
                if is_decoding:
                    self._inner.update(zip(node.outputs, self._one_step(node)))
                else:
                    made = self._encoder.apply(node.op, *(self._outer[value] for value in node.inputs))
                    self._outer.update(zip(node.outputs, made))
        self._scores = self._inner[graph.outputs[0]]

    def encoder(self) -> dict[str, Any]:
        return _fields(self._encoder, self._fed)

    def step(self) -> dict[str, Any]:
        return _fields(self._step, [self._scores, *self._updates])

    def _one_step(self, node: Node) -> Sequence[Value]:
        op = node.op
        if isinstance(op, ops.Scan):
            old = [self._state(self._outer[value]) for value in node.inputs[: op.carried]]
            outputs = self._step.apply(op, *old, *map(self._in_step, node.inputs[op.carried :]))
            self._updates += op.split(outputs)[0]
            return outputs
        if not isinstance(op, ops.Recurrent):
            return self._step.apply(op, *map(self._in_step, node.inputs))
        sequences, (_, _, initial) = list(map(self._in_step, _sequences(node)[0])), op.unpack(node.inputs)
        zeros = [compose.full(self._encoder, (sequences[0].shape[1], size), 0.0) for size in op.cell.state_sizes]
        old = list(map(self._state, [self._outer[value] for value in initial] or zeros))
        y, *new = self._step.apply(op, *sequences, *old)
        self._updates += new
        if op.padded_output == "previous":
            y = compose.where(sequences[1].unsqueeze(-1), y, self._state(zeros[0]))
            self._updates.append(y.squeeze(0))
        return y, *new

    def _in_step(self, value: int) -> Value:
        if value not in self._inner:
            outer = self._outer[value]
            self._inner[value] = self._fed_input(outer) if outer.array is None else self._step.constant(outer.array)
        return self._inner[value]

    def _state(self, initial: Value) -> Value:
        self.state_positions.append(1 + len(self._fed))
        return self._fed_input(initial)

    def _fed_input(self, outer: Value) -> Value:
        self._fed.append(outer)
        return self._step.input("fed", STORED_TYPE[outer.kind], outer.shape)


def _fields(builder: Builder, outputs: Sequence[Value]) -> dict[str, Any]:
    declared = tuple(Output(name=f"output_{at}", dtype=STORED_TYPE[each.kind]) for at, each in enumerate(outputs))
    return {"graph": builder.graph(outputs), "outputs": declared}


def _with_plain_time(model: Model) -> Model:
    """The name "time" may have gone to the targets, which are no longer an input."""
    times = [axis for axis in model.open_axes if axis == "time" or axis.endswith("_time")]
    if len(times) != 1:
        return model
    renaming: dict[str, Dim] = {times[0]: dims.symbol("time")}
    sizes = {
        str(renaming.get(axis, axis)): size for axis, size in model.example_sizes.items() if axis in model.open_axes
    }
    renamed = {name: with_sizes(getattr(model, name), renaming) for name in ("graph", "conditions")}
    return model.model_copy(update={**renamed, "example_sizes": sizes})
