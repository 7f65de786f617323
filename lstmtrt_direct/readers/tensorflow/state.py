"""Makes stream state of the variables that a graph carries from one call to the next."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._errors import Error
from ...schema import Dim, Value
from ...schema.base import STORED_TYPE, NDArray, TensorType, kind_of, stored
from ...schema.matching import uniform
from ...schema.rewriter import substitute
from .assignments import StateVariable
from .declared import TYPE_NAMES, describe, port_type, shape_of
from .loops.dispatch import translate_loop
from .pending import Carried
from .reading import Reading
from .scope import Scope


@dataclass(frozen=True)
class State:
    variable: StateVariable
    old: Value  # a stand-in, until the batch axis is known
    start: NDArray | None  # None is zero


def declare_states(reading: Reading, variables: Sequence[StateVariable]) -> list[State]:
    states = [_declared(reading, variable) for variable in variables if _may_change(reading, variable)]
    reading.given |= {state.variable.tensor: state.old for state in states}
    return states


def next_value(scope: Scope, state: State) -> Value:
    old, new = state.old, scope.value(state.variable.next)
    name = state.variable.tensor.node
    if (old.kind, old.rank) != (new.kind, new.rank):
        raise Error(f"the variable {name!r} is {old}, but {new} is assigned to it")
    for before, after in zip(old.shape, new.shape):
        scope.builder.sizes.same(before, after, f"the shapes of the variable {name!r} and of what is assigned to it")
    return new


def with_state_ports(
    states: Sequence[State], values: Sequence[Value], batch: Dim | None
) -> tuple[list[Value], list[Value]]:
    """`values` are the outputs and then the states' next values. Gives the ports, and the values in terms of them.

    Stream state is batch-first and starts at zero, so a port holds what its variable has gained since the start.
    """
    axes = [state.old.shape.index(batch) if batch in state.old.shape else 0 for state in states]
    ports, aliases = [], {}
    for state, axis in zip(states, axes):
        old = state.old
        shape = (*old.shape[axis : axis + 1], *old.shape[:axis], *old.shape[axis + 1 :])
        ports.append(old.builder.input(state.variable.tensor.node, STORED_TYPE[old.kind], shape))
        aliases[old] = _shifted(ports[-1].move(0, axis) if axis else ports[-1], state.start, 1)
    values = substitute(values, aliases.get)
    count = len(values) - len(states)
    updates = [_shifted(new, state.start, -1) for state, new in zip(states, values[count:])]
    return ports, [*values[:count], *(new.move(axis, 0) if axis else new for new, axis in zip(updates, axes))]


def _shifted(value: Value, start: NDArray | None, sign: int) -> Value:
    if start is None:
        return value
    if value.kind == "bool":
        return value.binary("xor", start)
    return value + sign * start


def _may_change(reading: Reading, variable: StateVariable) -> bool:
    """False of moving averages, which are assigned only in a branch that training takes."""
    scope = Scope(reading, translate_loop)

    def is_skipped(predicate: Value, side: int) -> bool:
        return (taken := uniform(predicate)) is not None and bool(taken) != bool(side)

    return not all(any(is_skipped(scope.value(test), side) for test, side in guards) for guards in variable.guards)


def _declared(reading: Reading, variable: StateVariable) -> State:
    graph, builder, tensor = reading.graph, reading.builder, variable.tensor
    node = graph[tensor]
    name = TYPE_NAMES.get(node.attr("dtype"))
    saved = stored(reading.variables.value_of(node)) if reading.variables.holds(node) else None
    shape = shape_of(graph, tensor) if saved is None else saved.shape
    if name is None or shape is None or None in shape:
        raise Error(
            f"the graph keeps state in {describe(graph, tensor)}, but does not record its size. To carry that state "
            f"yourself, list {str(tensor)!r} among the inputs and {str(variable.next)!r} among the outputs"
        )
    if variable.separate_update and reading.facts.stateful is None:
        why = "the graph has ops that store state in variables, and does not record whether each call runs them"
        builder.assume("stateful", True, why)
    start = None if reading.facts.zero_state else _initial_value(reading, variable) if saved is None else saved
    if start is None or not start.any():
        start = None
        builder.note("changed", f"the variable {tensor.node} became stream state")
    else:
        builder.note(
            "changed",
            f"the variable {tensor.node} became stream state, which starts from the variable's saved value and "
            "holds the difference from it; zero_state=True starts from zero",
        )
        if np.all(start == start.flat[0]):  # it then fits any batch size
            start = np.asarray(start.flat[0])
    sizes = [size or 0 for size in shape]
    loose = (*map(reading.loosened, sizes[:-1]), *sizes[-1:])
    (old,) = builder.apply(Carried(types=(TensorType(kind=kind_of(port_type(name)), shape=loose),)))
    return State(variable, old, start)


def _initial_value(reading: Reading, variable: StateVariable) -> NDArray | None:
    """Of a variable that is not saved: what its initializer gives it."""
    name = variable.tensor.node
    initializer = reading.graph.nodes.get(f"{name}/Assign")
    if initializer is None or len(initializer.inputs) != 2:
        reading.builder.assume("zero_state", True, "the file records no first value for the state in its variables")
        return None
    value = Scope(reading, translate_loop).value(initializer.input(1))
    if value.array is None and uniform(value) is None:
        raise Error(f"the state in {name!r} is not saved, and its initializer is not a constant; state zero_state=True")
    return value.array if value.array is not None else stored(np.array(uniform(value)).astype(STORED_TYPE[value.kind]))
