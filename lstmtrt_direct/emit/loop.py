"""TensorRT's loop layers, over Values."""

from typing import Any

from ..schema import Dim, Value
from .network import Network


class Carried:
    """A recurrence. `value` is what it holds when a step starts."""

    def __init__(self, net: Network, loop: Any, initial: Value, dtype: str) -> None:
        self._net, self._loop, self._dtype = net, loop, dtype
        if net.backend.misreads_reshaped_state and initial.array is None:
            initial = net.opaque(net.retyped(initial, dtype))
        self._layer = loop.add_recurrence(net.tensor(initial, dtype))
        self.value = net.result(self._layer, initial.type, dtype)

    def update(self, new: Value) -> None:
        tensor = self._net.tensor(new.broadcast(*self.value.shape), self._dtype)
        # TensorRT-RTX leaves a tensor that feeds nothing but a recurrence untyped, unless it is asked.
        _ = tensor.dtype
        self._layer.set_input(1, tensor)

    def update_with_copy(self, new: Value) -> None:
        """For a step that the user wrote, whose new state may be an old one, or simplify to one."""
        is_at_risk = self._net.backend.merges_copied_states and new.array is None
        self.update(self._net.opaque(self._net.retyped(new, self._dtype)) if is_at_risk else new)

    def last(self) -> Value:
        """What it holds after the last step."""
        layer = self._loop.add_loop_output(self._net.tensor(self.value), self._net.trt.LoopOutput.LAST_VALUE)
        return self._net.result(layer, self.value.type, self._dtype)


class Loop:
    """Runs `steps` times. Whatever is computed from its iterators and recurrences belongs to it."""

    def __init__(self, net: Network, steps: Dim, *, counted: bool = True) -> None:
        """A loop that is not `counted` needs `run_while`, and must stop within `steps`."""
        self._net, self._loop, self._steps = net, net.definition.add_loop(), steps
        self._loop.name = net.unique_name()
        self._count = net.tensor(net.operand(steps))
        net.capturable &= counted and isinstance(steps, int)
        if counted:
            self._loop.add_trip_limit(self._count, net.trt.TripLimit.COUNT).name = net.unique_name()

    def run_while(self, condition: Value) -> None:
        """Stop before a step at which this scalar, computed from recurrences, is false. No CUDA graph can hold that."""
        self._loop.add_trip_limit(self._net.tensor(condition), self._net.trt.TripLimit.WHILE)

    def iterate(self, sequence: Value, backward: bool = False) -> Value:
        """This step's entry of the first axis, which has one for each step."""
        layer = self._loop.add_iterator(self._net.tensor(sequence), 0, backward)
        return self._net.result(layer, sequence.type.shaped(*sequence.shape[1:]), self._net.dtype(sequence))

    def carry(self, initial: Value, dtype: str | None = None) -> Carried:
        return Carried(self._net, self._loop, initial, dtype or self._net.dtype(initial))

    def collect(self, value: Value) -> Value:
        """Every step's value, along a new first axis. Entries after an early stop are undefined."""
        layer = self._loop.add_loop_output(self._net.tensor(value), self._net.trt.LoopOutput.CONCATENATE, 0)
        layer.set_input(1, self._count)
        return self._net.result(layer, value.type.shaped(self._steps, *value.shape), self._net.dtype(value))
