"""Several runs of a model in one graph: what they compute alike is one node, and where they differ is a choice."""

from collections.abc import Callable, Hashable, Sequence

from ...schema import Builder, Value, compose
from ...schema.base import map_dims
from ...schema.dims import Shape
from ...schema.matching import port_of
from ...schema.op import Op
from ...schema.rewriter import fingerprint


class SharingBuilder(Builder):
    """Gives the Values that it gave before when the same op meets the same inputs again."""

    def __init__(self) -> None:
        super().__init__()
        self.made: dict[Hashable, tuple[Value, ...]] = {}

    def _add(self, op: Op, inputs: Sequence[Value]) -> tuple[Value, ...]:
        key = self.fingerprint(op), *inputs
        if key not in self.made:
            self.made[key] = super()._add(op, inputs)
        return self.made[key]

    def fingerprint(self, op: Op) -> Hashable:
        return fingerprint(map_dims(op, self.sizes.resolve))

    def drop_input(self, value: Value) -> None:
        self._inputs = [port for port in self._inputs if port.value != value.id]


def equal(a: object, b: object) -> bool:
    """Of ops, and of their fields."""
    return a is b or fingerprint(a) == fingerprint(b)


def made_alike(a: Value, b: Value) -> bool:
    """Whether both are the same result of the same op, on inputs of the same types."""
    assert isinstance(a.builder, SharingBuilder)
    if not (a.node and b.node) or port_of(a) != port_of(b):
        return False
    same_op = a.builder.fingerprint(a.node.op) == a.builder.fingerprint(b.node.op)
    return same_op and [x.type for x in a.inputs] == [x.type for x in b.inputs]


class Choice:
    """Chooses between the results of two runs as early as it can, so that what follows is computed once."""

    def __init__(self, condition: Callable[[Shape], Value]) -> None:
        self._condition = condition  # one that broadcasts to the shape
        self._chosen: dict[tuple[Value, Value], Value] = {}

    def __call__(self, if_true: Value, if_false: Value) -> Value:
        waiting = [(if_true, if_false)]
        while waiting:
            a, b = pair = waiting[-1]
            if a is b or pair in self._chosen:
                self._chosen.setdefault(waiting.pop(), a)
            elif not made_alike(a, b) or any(map(_are_other_weights, a.inputs, b.inputs)):
                self._chosen[pair] = compose.where(self._condition(a.shape), a, b)
            elif missing := [each for each in zip(a.inputs, b.inputs) if each not in self._chosen]:
                waiting += missing
            else:
                assert a.node
                with a.builder.at(a.node.origin):
                    results = a.builder.apply(a.node.op, *(self._chosen[each] for each in zip(a.inputs, b.inputs)))
                self._chosen[pair] = results[port_of(a)]
        return self._chosen[if_true, if_false]


def _are_other_weights(a: Value, b: Value) -> bool:
    return a is not b and a.array is not None and b.array is not None and not made_alike(a, b)
