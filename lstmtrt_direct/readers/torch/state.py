"""Tensors that a model keeps from one call to the next, as the state of a stream.

The model is called twice. Before the second call, each tensor that it has come to hold is replaced by an input. Those
that the second call's outputs depend on are its state. A stream's state starts at zero, so if the first call does
anything else than a later one does with zeros, one more state tells whether the stream has started.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._errors import Unsupported
from ...schema import Dim, Value, dims
from ...schema.base import STORED_TYPE, map_dims, size_names
from ...schema.dims import Shape, Symbolic
from ...schema.matching import op_of, uniform
from .branches import Branches, Outcome, is_same_setting
from .context import Context
from .dispatch import Dispatcher
from .kept import Checkpoint, held, replace, value_of
from .sharing import Choice, SharingBuilder, made_alike
from .tensor import ancestors

ADVICE = "make forward take the state as an argument and return it"

Named = list[tuple[str, Value]]


@dataclass(frozen=True)
class _State:
    """A stream holds it with the batch first."""

    port: Value
    axis: int | None  # the one that is, or begins with, the batch
    shape: Shape

    def as_held(self, stored: Value) -> Value:
        if self.axis is None:
            return stored.reshape(*self.shape)
        others = [size for axis, size in enumerate(self.shape) if axis != self.axis]
        return stored.reshape(self.shape[self.axis], *others).move(0, self.axis)

    def as_stored(self, value: Value) -> Value:
        return (value if self.axis is None else value.move(self.axis, 0)).reshape(*self.port.shape)


def with_state(dispatch: Dispatcher, module: Any, run: Callable[[], Named]) -> tuple[Named, list[tuple[Value, Value]]]:
    """The outputs of any call of a stream, and each state with its next value."""
    cx = dispatch.cx
    assert isinstance(cx.builder, SharingBuilder)
    start = Checkpoint(dispatch, module)
    first = Branches(dispatch, module, run).outcome()
    if any(map(_would_be_folded, ancestors(value for _, value in first.outputs))):
        start.restore()  # an axis was fixed midway, and all the calls must know that from their start to be alike
        first = Branches(dispatch, module, run).outcome()
    batch = batch_of(cx, first.outputs)

    def call_with(values: Mapping[str, Value]) -> Outcome:
        first.end.restore()
        items = held(dispatch, module)
        for path, value in values.items():
            replace(dispatch, items[path], value)
        return Branches(dispatch, module, run).outcome()

    states: dict[str, _State] = {}
    changing = [path for path, item in first.kept.items() if isinstance(item, Value) and _depends_on_inputs(item)]
    while True:
        states |= _declared(dispatch, module, first, changing, batch)
        later = call_with({path: state.as_held(state.port) for path, state in states.items()})
        changed = [path for path in first.kept if path not in states and _has_changed(path, first, later)]
        if not (changing := [path for path in changed if value_of(dispatch, first.kept[path]) is not None]):
            break
    live = _live(dispatch, states, later)
    for port in {state.port for state in states.values()} - {state.port for state in live.values()}:
        cx.builder.drop_input(port)
    if not live:
        if not _alike([value for _, value in first.outputs], [value for _, value in later.outputs]):
            raise Unsupported(f"the model's second call is unlike its first, so it keeps state or is random; {ADVICE}")
        return first.outputs, []
    if changed := changed or [path for path in later.kept if path not in first.kept]:
        raise Unsupported(f"{_shown(changed[0])} changes from call to call, and only tensors can be state; {ADVICE}")

    for size in (size for state in live.values() for size in state.port.shape):
        if isinstance(size, Symbolic) and not size.name:  # an input's axis is a name or a number
            cx.fix(size, "the size of the state depends on it")
    ours = _results(dispatch, later, live)
    zeros = {path: cx.builder.operand(0, each.port.kind).broadcast(*each.shape) for path, each in live.items()}
    at_first, extra = _results(dispatch, first, live), list[tuple[Value, Value]]()
    if not _alike(at_first, _results(dispatch, call_with(zeros), live)):
        ours, extra = _by_start(cx, batch, ours, at_first)
    count = len(first.outputs)
    ports = {state.port: state.as_stored(new) for state, new in zip(live.values(), ours[count:])}
    cx.builder.note("changed", f"The model's {', '.join(map(_shown, live))} became the state of a stream.")
    return [(name, value) for (name, _), value in zip(first.outputs, ours)], [*ports.items(), *extra]


def _would_be_folded(value: Value) -> bool:
    op, resolve = op_of(value), value.builder.sizes.resolve
    is_constant = all(each.array is not None for each in value.inputs)
    return is_constant and bool(size_names(op)) and not size_names(map_dims(op, resolve))


def _shown(path: str) -> str:
    name, _, rest = path.partition("#")
    return ".".join([name, *rest.split(".")[1:]])


def _depends_on_inputs(value: Value) -> bool:
    return any(each.node is None for each in ancestors([value]))


def _has_changed(path: str, before: Outcome, after: Outcome) -> bool:
    old, new = before.kept[path], after.kept.get(path, ...)
    if isinstance(old, Value) and isinstance(new, Value):
        return not _alike([old], [new])
    return not is_same_setting(old, new)


def batch_of(cx: Context, outputs: Named) -> Dim:
    """That of the first recurrent layer, or else the first axis of the first input."""
    values = ancestors(value for _, value in outputs)
    found = (each.node.op.batch_size([x.type for x in each.inputs]) for each in values if each.node)
    first_axes = (each.shape[0] for each in values if not each.node and each.rank)
    size = next(filter(None, found), None) or next(first_axes, 1)
    names = sorted(dims.names(size))
    return dims.symbol(names[0]) if names else size  # bands or channels may have been folded into it


def _declared(dispatch: Dispatcher, module: Any, first: Outcome, paths: Sequence[str], batch: Dim) -> dict[str, _State]:
    """One input for each tensor, whatever the number of its names."""
    first.end.restore()
    items, states = held(dispatch, module), dict[int, _State]()
    for path in paths:
        value = value_of(dispatch, first.kept[path])
        if value is not None and id(items[path]) not in states:
            states[id(items[path])] = _state(dispatch.cx, _shown(path).replace(".", "_").lstrip("_"), value, batch)
    return {path: states[id(items[path])] for path in paths}


def _state(cx: Context, name: str, value: Value, batch: Dim) -> _State:
    shape, batch = value.shape, cx.sizes.resolve(batch)
    if isinstance(batch, Symbolic):
        fitting = [axis for axis, size in enumerate(shape) if size // batch * batch == size]
    else:  # PyTorch's recurrent layers keep their state as (layers, batch, width)
        fitting = [axis for axis in ((1, 0, 2) if len(shape) == 3 else range(len(shape))) if shape[axis] == batch]
    axis = fitting[0] if fitting else None
    stored: list[Dim] = [1, *shape]
    if axis is not None:
        folded = [] if shape[axis] == batch else [shape[axis] // batch]
        stored = [batch, *folded, *shape[:axis], *shape[axis + 1 :]]
    return _State(cx.builder.input(name, STORED_TYPE[value.kind], stored), axis, shape)


def _live(dispatch: Dispatcher, states: Mapping[str, _State], later: Outcome) -> dict[str, _State]:
    """The states that an output depends on, in the next call or in any after it."""
    live: dict[str, _State] = {}
    while True:
        used = set(ancestors(_results(dispatch, later, live)))
        found = {path: state for path, state in states.items() if state.port in used}
        if len(found) == len(live):
            break
        live = found
    for path, state in live.items():
        twin = next(other for other in live if live[other] is state)
        if later.kept[twin] is not later.kept[path]:
            raise Unsupported(f"{_shown(twin)} and {_shown(path)} are one tensor on the first call alone; {ADVICE}")
    return live


def _results(dispatch: Dispatcher, outcome: Outcome, states: Mapping[str, _State]) -> list[Value]:
    results = [value for _, value in outcome.outputs]
    for path, state in states.items():
        value, shape = value_of(dispatch, outcome.kept.get(path)), tuple(map(dispatch.cx.sizes.resolve, state.shape))
        if value is None or (value.shape, value.kind) != (shape, state.port.kind):
            raise Unsupported(f"{_shown(path)} has shape {shape} after one call, and then is {value}; {ADVICE}")
        results.append(value)
    return results


def _alike(ours: Sequence[Value], theirs: Sequence[Value]) -> bool:
    waiting, seen = list(zip(ours, theirs)), set()
    while waiting:
        a, b = pair = waiting.pop()
        if a is b or pair in seen or (a.type == b.type and uniform(a) == uniform(b) == 0):
            continue
        if not made_alike(a, b):
            return False
        seen.add(pair)
        waiting += zip(a.inputs, b.inputs)
    return len(ours) == len(theirs)


def _by_start(
    cx: Context, batch: Dim, later: Sequence[Value], first: Sequence[Value]
) -> tuple[list[Value], list[tuple[Value, Value]]]:
    """The results of either call, and the state that tells which call this is."""
    if [value.type for value in later] != [value.type for value in first]:
        raise Unsupported(f"the model's first call gives {list(first)}, and its second {list(later)}; {ADVICE}")
    batch = cx.sizes.resolve(batch)
    started = cx.builder.input("started", "float32", [batch, 1])

    def condition(shape: Shape) -> Value:
        """Row by row where that can be done, so that the streams of a pool may start at different times."""
        if isinstance(batch, int) or shape.count(batch) != 1:
            return started.reduce("max", [0, 1]) > 0
        return (started > 0).reshape(*(size if size == batch else 1 for size in shape))

    return list(map(Choice(condition), later, first)), [(started, started * 0 + 1)]
