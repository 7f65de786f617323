"""A user's one-step decoder, brought into the form of a Decode node's step: rows first, ids in, logits out."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..._errors import Error
from ...schema import compose, dims, ops
from ...schema.base import STORED_TYPE, size_names, with_sizes
from ...schema.builder import Builder
from ...schema.dims import Dim, Symbolic
from ...schema.graph import Graph, Port
from ...schema.input_limits import input_limits
from ...schema.model import Model
from ...schema.op import expect_type
from ...schema.value import Value
from ..scans.cells import StepBuilder


class StepModel:
    """`states` are the positions of the inputs that the outputs after the first replace."""

    def __init__(self, model: Model, states: Sequence[int], probabilities: bool) -> None:
        self._model, self._states, self._probabilities = model, states, probabilities
        self._token, self._batch = model.inputs[0], _batch_axis(model)
        # Any other dynamic axis of the token is time.
        self._one_step: dict[str, Dim] = dict.fromkeys(size_names(self._token) - {str(self._batch)}, 1)
        self._token_width = self._width(self._token, "input is one token")
        self._vocabulary = self._width(model.output_ports()[0], "output is one score for each token")

    def check_tokens(self, start_token: int) -> None:
        """A lookup would otherwise read the nearest row, for a token that the step has no place for."""
        known = [limit.highest for limit in input_limits(self._model) if limit.input == self._token.name]
        for highest in [self._token_width - 1] if self._token_width > 1 else known:
            if isinstance(highest, int) and max(start_token, self._vocabulary - 1) > highest:
                raise Error(
                    f"the step reads tokens 0 to {highest}, "
                    f"but start_token is {start_token} and it scores tokens 0 to {self._vocabulary - 1}"
                )

    def bind(self, builder: Builder, fed: Sequence[Value | None], width: int) -> tuple[Dim, dict[str, Dim]]:
        """The encoder's batch, and the step's dynamic axes in terms of the encoder's."""
        sizes = dict(self._one_step)
        for port, value in zip(self._model.inputs[1:], fed):
            if value is not None:
                for ours, theirs in zip(port.shape, value.shape):
                    if isinstance(ours, Symbolic):
                        sizes.setdefault(str(ours), theirs)
                what = f"what is fed to the step's input {port.name!r}"
                expect_type(builder.sizes, value.type, with_sizes(port.type, sizes), what)
        if unknown := [name for name in self._model.open_axes if name not in sizes]:
            raise Error(f"nothing that the encoder feeds to the step has its axes {unknown}")
        batch = sizes[str(self._batch)]
        return batch, {**sizes, str(self._batch): batch * width}

    def build(
        self, builder: Builder, fed: Sequence[Value | None], sizes: Mapping[str, Dim], width: int
    ) -> tuple[Graph, list[Value]]:
        """The step's graph, and the initial states and the context to give it."""
        step, rows, ports = StepBuilder(builder), sizes[str(self._batch)], self._model.inputs
        inputs = [self._as_token(step.input("tokens", "int32", [rows]), sizes)]
        for port, value in zip(ports[1:], fed):
            if value is None:
                value = builder.operand(0, port.type.kind).broadcast(*with_sizes(port.shape, sizes))
            elif self._batch in port.shape and width > 1:
                value = compose.repeat(value, self._rows_axis(port), width)
            inputs.append(value)
        axes = [self._rows_axis(ports[position]) for position in self._states]
        initial = [inputs[position].move(axis, 0) for position, axis in zip(self._states, axes)]
        for position, axis, state in zip(self._states, axes, initial):
            inputs[position] = step.input(ports[position].name, STORED_TYPE[state.kind], state.shape).move(0, axis)

        scores, *new = step.inline(self._model.graph, inputs, sizes)
        for position, state in zip(self._states, new):
            what = f"the output that replaces the step's input {ports[position].name!r}"
            expect_type(builder.sizes, state.type, inputs[position].type, what)
        logits = as_logits(scores, self._vocabulary, self._probabilities).reshape(-1, self._vocabulary)
        graph = step.graph([logits, *(state.move(axis, 0) for state, axis in zip(new, axes))])
        return graph, [*initial, *step.captured]

    def _width(self, port: Port, role: str) -> int:
        """The size of the last axis, if the batch is the only other that is not 1."""
        shape = with_sizes(port.shape, self._one_step)
        match [size for size in shape if size != 1]:
            case [self._batch] if port is self._token:
                return 1
            case [self._batch, int() as width] if port.dtype == "float32":
                return width
        raise Error(f"the step's first {role} in each row, but {port.name!r} is {port.dtype} of shape {port.shape}")

    def _rows_axis(self, port: Port) -> int:
        if port.shape.count(self._batch) != 1:
            raise Error(f"the step's input {port.name!r}, of shape {port.shape}, needs one axis that is {self._batch}")
        return port.shape.index(self._batch)

    def _as_token(self, ids: Value, sizes: Mapping[str, Dim]) -> Value:
        token = ids if self._token_width == 1 else ids.unsqueeze(1).equal(np.arange(self._token_width))
        return token.cast(self._token.type.kind).reshape(*with_sizes(self._token.shape, sizes))


def as_logits(scores: Value, classes: int, are_probabilities: bool) -> Value:
    """Scores whose softmax over the classes gives their probabilities."""
    if (logits := _before_softmax(scores, classes)) is not None:
        return logits
    return scores.binary("max", 1e-37).unary("log") if are_probabilities else scores


def _before_softmax(scores: Value, classes: int) -> Value | None:
    op = scores.node.op if scores.node else None
    if isinstance(op, ops.Softmax) and scores.shape[op.axis] == classes:
        return scores.inputs[0]
    if not isinstance(op, ops.Reshape | ops.Transpose):
        return None
    logits = _before_softmax(scores.inputs[0], classes)
    return None if logits is None else logits.apply(op)


def _batch_axis(model: Model) -> Symbolic:
    """The dynamic axis that the token shares with the other inputs."""
    token, *others = model.inputs
    if shared := [size for size in token.shape if any(size in port.shape for port in others) and dims.names(size)]:
        return dims.symbol(str(shared[0]))
    reasons = "".join(f" ({each.reason})" for each in model.fixed_axes if each.input == token.name)
    raise Error(
        f"the step's token, of shape {token.shape}, shares no dynamic batch axis with its other inputs{reasons}; "
        "give a step that takes any batch size, and read it with examples of 2 rows or more"
    )
