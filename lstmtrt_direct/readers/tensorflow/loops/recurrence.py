"""Turns a loop over time into one Recurrent node for each cell, with its other ops applied to whole sequences."""

from collections.abc import Mapping, Sequence

from ...._errors import Unsupported
from ....schema import Dim, Value, compose, ops
from ....schema.lifting import lifted
from ....schema.matching import ancestry, op_of, operands, port_of, uniform, unless_zero
from ..idioms.sequences import reversal, reversed_in_time
from .body import Body
from .states import check_closed, pieces_of, real_rows, region_of

NOT_A_CELL = "it carries a state that is not that of an LSTM, a GRU or a plain RNN as TensorFlow's cells compute them"


class Recurrence:
    """`updates` holds the next value of every loop variable but the counters, with its cells recognised."""

    def __init__(self, body: Body, steps: Dim, updates: Mapping[Value, Value], outputs: Sequence[Value]) -> None:
        self._body, self._steps, self._updates = body, steps, updates
        self._varying = set(body.varying([*updates.values(), *outputs]))
        self._pieces = {old: found for old, new in updates.items() if (found := pieces_of(old, new))}
        masks = {piece.real for pieces in self._pieces.values() for piece in pieces}
        if len(masks) > 1:
            raise Unsupported("its states are not all kept under the same condition")
        self._real = next(iter(masks), None)
        self.lengths = self._lengths()
        self._is_backward = self._reads_backward() and not any(map(body.is_counter, [*updates.values(), *outputs]))
        self._sequences: dict[Value, Value] = {}
        self._runs: dict[int, tuple[Value, ...]] = {}
        self._repeating = {id(step.node) for value in outputs if (step := self._repeated_output(value)) is not None}

    def is_state(self, variable: Value) -> bool:
        return variable in self._pieces

    def pads_with_zeros(self, output: Value) -> bool:
        return self._is_masked(output) and uniform(output.inputs[2]) == 0

    def sequence(self, output: Value) -> Value:
        """What the loop writes, at all its steps."""
        step = self._repeated_output(output)
        if self.pads_with_zeros(output) and isinstance(op_of(output.inputs[1]), ops.CellStep) and not self._repeating:
            step = output.inputs[1]
        unmasked = output.inputs[2] if self._is_masked(output) else output
        if step is None and self._real is not None and self._reads_cell(unmasked):
            raise Unsupported("it writes what its cell gives past the end of a row")
        y = self._lift(output if step is None else step)
        return reversed_in_time(y, self.lengths) if self._is_backward else y

    def final(self, variable: Value) -> Value:
        if variable not in self._pieces:
            return self.sequence(self._updates[variable]).index(0, -1)
        return compose.concat([self._run(each.new)[1 + port_of(each.new)] for each in self._pieces[variable]], 1)

    def _lengths(self) -> Value | None:
        for counter, lengths in () if self._real is None else operands(self._real, "less"):
            if self._body.is_counter(counter) and lengths not in self._varying and lengths.rank == 1:
                return lengths
        return None

    def _is_masked(self, value: Value) -> bool:
        return self._real is not None and real_rows(value) is self._real

    def _repeated_output(self, output: Value) -> Value | None:
        """The cell's h, if a padded step repeats the last output as Keras does, starting from zero."""
        if not self._is_masked(output) or not isinstance(op_of(h := output.inputs[1]), ops.CellStep) or port_of(h):
            return None
        previous = output.inputs[2]
        update = self._updates.get(previous)
        is_repeated = update is not None and self._is_masked(update) and update.inputs[1:] == output.inputs[1:]
        return h if is_repeated and uniform(self._body.initial(self._body.variables[previous])) == 0 else None

    def _reads_cell(self, value: Value) -> bool:
        return any(isinstance(op_of(each), ops.CellStep) for each in ancestry([value], self._varying_inputs))

    def _varying_inputs(self, value: Value) -> Sequence[Value]:
        inputs = value.inputs[:1] if isinstance(op_of(value), ops.CellStep) else value.inputs
        return [each for each in inputs if each in self._varying]

    def _table(self, value: Value) -> Value | None:
        """The sequence of which the value is this step's entry."""
        if op_of(value) != ops.Gather(axis=0) or value.inputs[0] in self._varying:
            return None
        return value.inputs[0] if self._body.is_counter(value.inputs[1]) else None

    def _reads_backward(self) -> bool:
        """Whether all that the loop knows of time is sequences reversed within the lengths that it runs for."""
        readers = [value for value in self._varying if any(map(self._body.is_counter, value.inputs))]
        tables = [self._table(value) for value in readers if value is not self._real or self.lengths is None]
        found = [None if table is None or table.shape[0] != self._steps else reversal(table) for table in tables]
        return bool(found) and all(each and each.is_of_time(self.lengths) for each in found)

    def _lift(self, root: Value) -> Value:
        if root not in self._varying:
            return root.broadcast(self._steps, *root.shape)
        for value in ancestry([root], lambda each: () if each in self._sequences else self._varying_inputs(each)):
            if value not in self._sequences:
                with value.builder.at(value.node.origin if value.node else ""):
                    self._sequences[value] = self._at_all_steps(value)
        return self._sequences[root]

    def _at_all_steps(self, value: Value) -> Value:
        if self._body.is_counter(value):
            return compose.arange(value.builder, self._steps)
        if value in self._body.variables:
            raise Unsupported(NOT_A_CELL)
        if (table := self._table(value)) is not None:
            backward = reversal(table) if self._is_backward else None
            return backward.source if backward else table.narrow(0, 0, self._steps)
        if isinstance(op := op_of(value), ops.CellStep):
            if port_of(value):
                raise Unsupported("it uses the cell state c at every step, which is available after the last one only")
            return self._run(value)[0]
        if self._real is not None and isinstance(op, ops.PlainOp):
            types = [each.type for each in value.inputs]
            rows = [at for at, each in enumerate(value.inputs) if each in self._varying and each.rank]
            if any(op.follow(types, position, 0) != 0 for position in rows):
                raise Unsupported("its step mixes the rows of the batch, of which some may have ended")
        inputs = [self._sequences.get(each, each) for each in value.inputs]
        has_time = [each in self._sequences for each in value.inputs]
        result = lifted(op, inputs, has_time, self._steps) if op else None
        if result is None:
            raise Unsupported(f"its step has a {type(op).__name__}, which cannot be applied to all the steps at once")
        return result

    def _run(self, step: Value) -> tuple[Value, ...]:
        op, body = op_of(step), self._body
        assert isinstance(op, ops.CellStep) and step.node is not None
        if id(step.node) not in self._runs:
            check_closed(step, self._pieces)
            regions = [region_of(old) for old in step.inputs[1:]]
            initial = [
                body.initial(body.variables[each.variable]).narrow(1, each.start, each.width) for each in regions
            ]
            with step.builder.at(step.node.origin):
                self._runs[id(step.node)] = compose.recurrent(
                    op.cell,
                    self._lift(step.inputs[0]),
                    unless_zero(initial),
                    reverse=self._is_backward,
                    lengths=self.lengths,
                    mask=self._mask(),
                    padded_output="previous" if id(step.node) in self._repeating else "zero",
                )
        return self._runs[id(step.node)]

    def _mask(self) -> Value | None:
        if self._real is None or self.lengths is not None:
            return None
        if self._reads_cell(self._real):
            raise Unsupported("which rows it moves depends on what its cell gives")
        return self._lift(self._real).reshape(self._steps, -1)
