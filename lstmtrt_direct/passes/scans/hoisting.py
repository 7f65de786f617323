"""Splits one Scan node into what comes before the loop, the loop, and what comes after it.

Work on a step's entries alone is done for all steps before the loop, and work that no later step reads is done for all
steps after it. A built-in cell whose input is known beforehand becomes a Recurrent node. No loop may be left.
"""

from collections.abc import Collection, Sequence

from ...schema import Builder, Node, Value, compose, dims, ops
from ...schema.base import STORED_TYPE
from ...schema.lifting import lifted
from ...schema.matching import unless_zero
from ...schema.scanning import LoopBody
from ...schema.sizes import Sizes
from .cells import CellFinder, Recurrence

# A value stays in the loop if holding it for all steps would take more entries than this for each row of the batch.
_MOST_ENTRIES = 1 << 26


class Hoister:
    """Values of the body go by their numbers."""

    def __init__(self, builder: Builder, op: ops.Scan, inputs: Sequence[Value]) -> None:
        self.builder, self.op, self.types = builder, op, op.body.infer(Sizes())
        self.states, entries, context = op.unpack([port.value for port in op.body.inputs])
        initial, sequences, outer = op.unpack(inputs)
        self.initial = dict(zip(self.states, initial))
        self.following = dict(zip(self.states, op.body.outputs))
        self.same = dict(zip(context, outer))  # what is the same at every step
        self.sequences = dict(zip(entries, sequences))  # what is known for all steps
        self.finals: dict[int, Value] = {}  # the states after the last step, by `_final_key`
        self.makers = {value: node for node in op.body.nodes for value in node.outputs}

    def results(self, wanted: Sequence[int]) -> list[Value]:
        """Those of the node's outputs that have these positions."""
        op = self.op
        states = [self.states[index] for index in wanted if index < op.carried]
        outputs = [op.body.outputs[index] for index in wanted if index >= op.carried]
        flag = self.states[-1:] if op.stops else ()
        nodes, carried = self._needed([*outputs, *flag, *(self.following[state] for state in states)])
        finder = CellFinder(nodes, {state: self.following[state] for state in carried}, outputs)
        for node in nodes:
            self._hoist(node, finder)

        last = {state: self._known_final(self.following[state]) for state in states}
        unknown = [state for state in states if last[state] is None]
        self._run_loop([*unknown, *flag], [value for value in outputs if op.stops or not self._is_known(value)])
        last |= {state: self.finals[self._final_key(state)] for state in unknown}
        return [*(value for value in last.values() if value is not None), *map(self._sequence, outputs)]

    def _final_key(self, state: int) -> int:
        """States with the same next value end alike, unless the loop may stop before its first step."""
        return state if self.op.stops else self.following[state]

    def _needed(self, targets: Collection[int]) -> tuple[list[Node], list[int]]:
        """The nodes and the states that it takes to have these values at every step, beyond what is known."""
        needed, waiting = set(), list(targets)
        while waiting:
            if (value := waiting.pop()) not in needed and not self._is_known(value):
                needed.add(value)
                waiting += [self.following[value]] if value in self.following else self.makers[value].inputs
        nodes = [node for node in self.op.body.nodes if not needed.isdisjoint(node.outputs)]
        return nodes, [state for state in self.states if state in needed]

    def _is_known(self, value: int) -> bool:
        return value in self.same or value in self.sequences

    def _sequence(self, value: int) -> Value:
        if value in self.sequences:
            return self.sequences[value]
        return self.same[value].broadcast(self.op.steps, *self.same[value].shape)

    def _known_final(self, value: int) -> Value | None:
        if self.op.stops or not (value in self.finals or self._is_known(value)):
            return None
        if value in self.finals or value in self.same:
            return self.finals[value] if value in self.finals else self.same[value]
        return self.sequences[value].index(0, 0 if self.op.reverse else -1)

    def _hoist(self, node: Node, finder: CellFinder) -> None:
        op = node.op
        with self.builder.at(node.origin):
            if all(value in self.same for value in node.inputs):
                results = self.builder.apply(op, *(self.same[value] for value in node.inputs))
                self.same.update(zip(node.outputs, results))
            elif all(map(self._is_known, node.inputs)):
                self._lift(node)
            elif isinstance(op, ops.CellStep) and self._is_known(node.inputs[0]) and not self.op.stops:
                self._as_recurrent(node, op, finder.recurrence(node))

    def _lift(self, node: Node) -> None:
        if self._can_lift(node, [value in self.sequences for value in node.inputs]):
            inputs = [self.sequences[value] if value in self.sequences else self.same[value] for value in node.inputs]
            result = lifted(node.op, inputs, [value in self.sequences for value in node.inputs], self.op.steps)
            assert result is not None
            self.sequences[node.outputs[0]] = result

    def _can_lift(self, node: Node, has_time: Sequence[bool]) -> bool:
        stacked = [node.outputs[0], *(value for value, is_stacked in zip(node.inputs, has_time) if is_stacked)]
        if not any(has_time) or not all(map(self._is_small, stacked)):
            return False
        trial, steps = Builder(), self.op.steps
        trial.sizes = Sizes()
        types = [self.types[value] for value in node.inputs]
        inputs = [
            trial.input("x", STORED_TYPE[type_.kind], (*[steps] * is_stacked, *type_.shape))
            for type_, is_stacked in zip(types, has_time)
        ]
        return lifted(node.op, inputs, has_time, steps) is not None

    def _is_small(self, value: int) -> bool:
        """False of attention over all steps, whose memory would grow with the square of their number."""
        shape, steps = self.types[value].shape, self.op.steps
        if isinstance(steps, int):
            return steps * dims.fixed(dims.product(size for size in shape if isinstance(size, int))) <= _MOST_ENTRIES
        return dims.names(steps).isdisjoint(dims.names(*shape))

    def _as_recurrent(self, node: Node, op: ops.CellStep, found: Recurrence | None) -> None:
        if found is None:
            return
        x, mask, reverse = self._sequence(node.inputs[0]), None, self.op.reverse
        if found.condition is not None:
            if not self._is_known(found.condition) or self.types[found.condition].shape[-1:] not in ((), (1,)):
                return
            rows = self._sequence(found.condition).reshape(x.shape[0], -1).broadcast(*x.shape[:2])
            mask = rows if found.when else ~rows
        initial = [self.initial[state] for state in found.old]
        start = unless_zero(initial)
        y, *finals = compose.recurrent(op.cell, x, start, reverse=reverse, mask=mask, padded_output="previous")
        if mask is not None and start:  # until a row's first real step, h is the initial one and not zero
            step = compose.arange(self.builder, x.shape[0]).unsqueeze(1)
            step = step.flip(0) if reverse else step
            first_real = compose.where(mask, step, x.shape[0]).reduce("min", [0], keep=True)
            y = compose.where((step < first_real).unsqueeze(2), initial[0], y)
        self.sequences[found.new[0]] = y
        self.finals.update(zip(found.new, finals))

    def _run_loop(self, states: Sequence[int], outputs: Sequence[int]) -> None:
        """Make known the last values of these states, and these outputs at all steps."""
        op = self.op
        if not states and not outputs:
            return
        targets = [self.following[state] for state in states]
        nodes, read = self._needed([*targets, *outputs, *(states[-1:] if op.stops else ())])
        handed_on = {self.following[state] for state in read}
        # A state that no step reads is there for its last value, which another state may give just as well.
        extra = {state for state in states if op.stops or self.following[state] not in handed_on}
        carried = [state for state in self.states if state in read or state in extra]
        inside, after = self._split(nodes, {self.following[state] for state in carried})
        made_after = {node.outputs[0] for node in after}
        asked = dict.fromkeys([*outputs, *(value for node in after for value in node.inputs)])
        collected = [value for value in asked if value not in made_after and (op.stops or not self._is_known(value))]

        body = LoopBody(self.builder, op.steps)
        values = {state: body.state(self.initial[state]) for state in carried}
        for node in inside:
            with self.builder.at(node.origin):
                inputs = [self._in_body(body, values, value) for value in node.inputs]
                values.update(zip(node.outputs, body.builder.apply(node.op, *inputs)))
        new = [self._in_body(body, values, self.following[state]) for state in carried]
        shown = [self._in_body(body, values, value) for value in collected]
        finals, stacked = body.finish(new, shown, reverse=op.reverse, stops=op.stops)
        self.finals.update(zip(map(self._final_key, carried), finals))
        self.sequences.update(zip(collected, stacked))
        for node in after:
            with self.builder.at(node.origin):
                self._lift(node)

    def _split(self, nodes: Sequence[Node], handed_on: set[int]) -> tuple[list[Node], list[Node]]:
        """The nodes that stay in the loop, and those that can follow it."""
        needed_inside, inside, after = set(handed_on), [], []
        for node in reversed(nodes):
            is_free = not self.op.stops and needed_inside.isdisjoint(node.outputs)
            if is_free and self._can_lift(node, [value not in self.same for value in node.inputs]):
                after.append(node)
            else:
                inside.append(node)
                needed_inside.update(node.inputs)
        return inside[::-1], after[::-1]

    def _in_body(self, body: LoopBody, values: dict[int, Value], value: int) -> Value:
        if value in values or value in self.same:
            return values[value] if value in values else self.same[value]
        node = self.makers.get(value)
        if node and isinstance(node.op, ops.Slice | ops.Broadcast):  # free within a step, unlike a further sequence
            values[value] = self._in_body(body, values, node.inputs[0]).apply(node.op)
        else:
            values[value] = body.entry(self.sequences[value])
        return values[value]
