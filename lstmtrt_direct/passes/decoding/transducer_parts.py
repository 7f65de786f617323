"""A user's predictor and joint, brought into the form of one step of a search: rows first, and no time axes."""

from collections.abc import Sequence

from ..._errors import Error
from ...schema import Dim, Model, Value, compose, dims
from ...schema.base import with_sizes
from ...schema.graph import Port
from ...schema.input_limits import input_limits
from .joining import Joined


def _is_lengths(port: Port) -> bool:
    return port.type.kind == "int" and len(port.shape) == 1


class _Part:
    """Its batch is the first dynamic axis that all its inputs share. The others are time, and are set to 1."""

    def __init__(self, role: str, model: Model, joined: Joined, batch: Dim) -> None:
        self._role, self._model, self._builder, self._rows = role, model, joined.builder, batch
        tensors = [model.inputs[0], *(port for port in model.inputs[1:] if not _is_lengths(port))]
        shared = [size for size in tensors[0].shape if dims.names(size) and all(size in port.shape for port in tensors)]
        if not shared:
            reasons = "".join(f" ({each.reason})" for each in model.fixed_axes[:1])
            raise Error(
                f"the {role}'s inputs, of shapes {[port.shape for port in model.inputs]}, share no dynamic batch axis"
                f"{reasons}; give one that takes any batch size, and read it with examples of 2 rows or more"
            )
        self._batch = shared[0]
        rows = dims.names(self._batch, *(port.shape[0] for port in model.inputs if _is_lengths(port)))
        self._sizes: dict[str, Dim] = {name: batch if name in rows else 1 for name in model.open_axes}
        joined.include(model, self._sizes, role)

    def _shape(self, port: Port) -> tuple[Dim, ...]:
        """With the rows first."""
        shape = list(with_sizes(port.shape, self._sizes))
        return shape.pop(self._rows_axis(port)), *shape

    def _rows_axis(self, port: Port) -> int:
        if port.shape.count(self._batch) != 1:
            raise Error(
                f"the {self._role}'s {port.name!r}, of shape {port.shape}, needs one axis that is {self._batch}"
            )
        return port.shape.index(self._batch)

    def _width(self, port: Port, what: str) -> int:
        """The size of the one axis, other than the rows, that may be more than 1."""
        sizes = [size for size in self._shape(port)[1:] if size != 1]
        if len(sizes) > 1:
            raise Error(
                f"the {self._role}'s {port.name!r} has shape {port.shape}, but must hold {what} for each row; "
                "read it with examples of one step"
            )
        return dims.fixed(dims.product(sizes))

    def _run(self, given: Sequence[tuple[Port, Value]]) -> list[Value]:
        """The inputs that are not given are lengths."""
        values = {port.name: x.reshape(*self._shape(port)).move(0, self._rows_axis(port)) for port, x in given}
        ones = compose.full(self._builder, [self._rows], 1)
        inputs = [values.get(port.name, ones).cast(port.type.kind) for port in self._model.inputs]
        return self._builder.inline(self._model.graph, inputs, self._sizes)


class Predictor(_Part):
    def __init__(self, model: Model, joined: Joined, batch: Dim) -> None:
        super().__init__("predictor", model, joined, batch)
        self._token, *others = model.inputs
        self._output, *rest = model.output_ports()
        self._states = [port for port in others if not _is_lengths(port)]
        self._new = {at: port for at, port in enumerate(rest, 1) if not _is_lengths(port)}
        self.context = self._width(self._token, "the last token, or the last few")
        self._width(self._output, "one vector")
        shapes = [[self._shape(port) for port in ports] for ports in (self._states, self._new.values())]
        if shapes[0] != shapes[1]:
            raise Error(
                f"the predictor takes a state of shapes {[port.shape for port in self._states]}, but gives one of "
                f"{[port.shape for port in self._new.values()]}; it must take its state after its token, and give the "
                "new state after its output, in the same order"
            )
        types = model.types()
        loops = [node for node in model.graph.nodes if node.op.time_size([types[at] for at in node.inputs]) is not None]
        if loops and not self._states and self.context == 1:
            raise Error(f"the predictor has a recurrent layer, {loops[0].place}, but does not take and give its state")
        if self._states and self.context > 1:
            raise Error(f"the predictor takes {self.context} token entries and a state; give one that takes one id")

    def check_tokens(self, start: int, highest_emitted: int) -> None:
        """A lookup would otherwise read the nearest row, for a token that the predictor has no place for."""
        for limit in input_limits(self._model):
            if limit.input == self._token.name and max(start, highest_emitted) > dims.bounds(limit.highest)[1]:
                raise Error(
                    f"the predictor reads tokens 0 to {limit.highest}, but start_token is {start} and the joint emits "
                    f"tokens up to {highest_emitted}; check blank and start_token"
                )

    def zero_state(self) -> list[Value]:
        return [self._builder.operand(0, port.type.kind).broadcast(*self._shape(port)) for port in self._states]

    def __call__(self, tokens: Value, state: Sequence[Value]) -> tuple[Value, list[Value]]:
        outputs = self._run([(self._token, tokens), *zip(self._states, state)])
        new = [outputs[at].move(self._rows_axis(port), 0) for at, port in self._new.items()]
        return outputs[0].move(self._rows_axis(self._output), 0).reshape(self._rows, -1), new


class Joint(_Part):
    def __init__(self, model: Model, joined: Joined, batch: Dim) -> None:
        super().__init__("joint", model, joined, batch)
        self._ports = [port for port in model.inputs if not _is_lengths(port)]
        if len(self._ports) != 2:
            raise Error(
                f"the joint takes {[port.name for port in self._ports]}; "
                "it must take the encoder's vector and the predictor's, and nothing else but lengths"
            )
        self._output = model.output_ports()[0]
        self.vocabulary = self._width(self._output, "one score for each token")

    def __call__(self, encoded: Value, predicted: Value) -> Value:
        for port, vector, source in zip(self._ports, (encoded, predicted), ("encoder", "predictor")):
            if (width := self._width(port, "one vector")) != vector.shape[1]:
                raise Error(
                    f"the joint's {port.name!r} takes {width} features, but the {source} gives {vector.shape[1]}"
                )
        scores = self._run(list(zip(self._ports, (encoded, predicted))))[0]
        return scores.move(self._rows_axis(self._output), 0).reshape(self._rows, -1)
