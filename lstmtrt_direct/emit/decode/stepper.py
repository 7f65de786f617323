"""What the searches share: the loop, the decoder's state in it, and the step limit."""

from collections.abc import Callable, Sequence

from ...schema import Value, compose, ops
from ..loop import Carried, Loop
from ..network import Network


class Stepper:
    """`emit_step` takes the tokens and the states, and gives the logits and the new states."""

    def __init__(
        self,
        net: Network,
        op: ops.Decode,
        limit: Value,
        states: Sequence[Value],
        emit_step: Callable[[Sequence[Value]], Sequence[Value]],
    ) -> None:
        self._net, self._emit_step, self._max_length = net, emit_step, op.max_length
        self.limit = limit.binary("max", 0).binary("min", op.max_length)
        self.loop = Loop(net, op.max_length, counted=not net.options.early_exit)
        self._states = [self.carry(state) for state in states]

    def carry(self, initial: Value) -> Carried:
        """Floats are carried in float32, since FP16 would let a cell's memory and a beam's score drift."""
        return self.loop.carry(initial, "float32" if initial.kind == "float" else None)

    def step(self, tokens: Value) -> tuple[Value, Sequence[Value]]:
        with self._net.at(self._net.sizes.place):
            logits, *states = self._emit_step([tokens, *(state.value for state in self._states)])
        return logits, states

    def hand_on(self, states: Sequence[Value]) -> None:
        for carried, state in zip(self._states, states, strict=True):
            is_old = any(state is other.value for other in self._states)
            (carried.update_with_copy if is_old else carried.update)(state)

    def exit_unless(self, unfinished: Value) -> None:
        """End an early-exit loop after a step that leaves this integer tensor all zero, or at the limit."""
        steps_left = self.loop.carry(self.limit.binary("max", 1))
        steps_left.update((steps_left.value - 1) * unfinished.reduce("max", range(unfinished.rank)))
        self.loop.run_while(steps_left.value > 0)

    def times(self, rank: int) -> Value:
        """0, 1, ... along the first of `rank` axes."""
        return compose.arange(self._net, self._max_length).reshape(-1, *[1] * (rank - 1))

    def steps_until(self, ended: Value) -> Value:
        """The steps up to and including the first at which `ended` holds, but no more than the limit.

        Later entries do not count, so they may be what an early exit left undefined.
        """
        counts = compose.where(ended, self.times(ended.rank) + 1, self._max_length)
        return counts.reduce("min", [0]).binary("min", self.limit)
