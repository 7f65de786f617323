"""Tells the user about the axes of a model: which are the batch and time, and which the code has fixed."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from ...schema import Dim, Model, Node, Port, dims, ops
from ...schema.base import TensorType, with_sizes
from ...schema.dims import Symbolic
from ...schema.model import FixedAxis, Note
from .context import BRANCH_ON_SIZE, SAME_STEPS

_FIXED = "Every call must have"


def with_named_axes(model: Model) -> Model:
    """Names the batch and time of a model in which no recurrent layer shows them."""
    types = model.types()
    sizes = list(_recurrent_sizes(model, types))
    if any(time for time, _ in sizes):
        # A loop over the rows of a batch looks like one over time.
        rows = next((size.name for _, size in sizes if isinstance(size, Symbolic) and size.name), None)
        if rows is None and all(node.op.subgraph for node in model.graph.nodes if node.op.sequences(node.inputs)):
            first = _likely_batch(model, types, model.inputs)  # a loop of the model's own need not show its batch
            rows = None if first is None or first.endswith("time") else first
        if rows is None or "batch" in model.open_axes:
            return model
        times = [name for name in model.open_axes if name.endswith("_time")] if rows == "time" else []
        return _renamed(model, {rows: "batch"} | dict.fromkeys(times[:1], "time"))
    ports, names = model.inputs[: len(model.inputs) - model.state_count], dict[str, str]()
    if "batch" not in model.open_axes and (batch := _likely_batch(model, types, ports)):
        names[batch] = "batch"
    # A loop over time that was unrolled leaves other axes dynamic, which are not time.
    for port in ports if not any(note.text.startswith(_FIXED) for note in model.notes) else ():
        shape = [names.get(str(size), size if isinstance(size, int) else str(size)) for size in port.shape]
        others = [size for size in shape if isinstance(size, str) and size not in ("batch", *names.values())]
        if "batch" in shape and others:
            time = others[-1 if isinstance(shape[1], int) else 0]  # channels come before time, and features after it
            names[time] = f"{time.rpartition('_')[0]}_time" if "time" in names.values() else "time"
    return _renamed(model, names)


def _renamed(model: Model, names: Mapping[str, str]) -> Model:
    renaming = {old: dims.symbol(new) for old, new in names.items()}
    return model.model_copy(
        update={
            "graph": with_sizes(model.graph, renaming),
            "conditions": with_sizes(model.conditions, renaming),
            "example_sizes": {names.get(name, name): size for name, size in model.example_sizes.items()},
        }
    )


def _likely_batch(model: Model, types: Mapping[int, TensorType], ports: tuple[Port, ...]) -> str | None:
    """The first axis of the first input, or its second if the model looks along the first alone."""
    port = next((each for each in ports if each.shape), None)
    if port is None:
        return None
    first, second = (*port.shape, 1)[:2]
    if isinstance(second, Symbolic) and len(port.shape) > 2:
        mixed = [any(_looking_along(model, types, port, axis)) for axis in (0, 1)]
        first = second if mixed == [True, False] else first
    return first.name if isinstance(first, Symbolic) else None


def fixed_by_code(model: Model) -> Iterator[tuple[int, FixedAxis]]:
    """The fixed axes that are not the features, each with the position of its input."""
    types, names = model.types(), [port.name for port in model.inputs]
    sizes = list(_recurrent_sizes(model, types))
    if any(time for time, _ in sizes) and not any(isinstance(size, int) for pair in sizes for size in pair):
        return
    for fixed in model.fixed_axes:
        position = names.index(fixed.input)
        users = _looking_along(model, types, model.inputs[position], fixed.axis)
        if not any(_meets_weights(model, *each) for each in users):
            yield position, fixed


def with_notes_on_fixed_axes(model: Model, reasons: Collection[str]) -> Model:
    """`reasons` are the uses of a size in the model's code."""
    by_reason: dict[str, list[str]] = {}
    for position, fixed in fixed_by_code(model):
        if fixed.reason in reasons:
            size = model.inputs[position].shape[fixed.axis]
            by_reason.setdefault(fixed.reason, []).append(f"{size} on axis {fixed.axis} of {fixed.input!r}")
    return _noted(model, [f"{_FIXED} {' and '.join(axes)} ({why})." for why, axes in by_reason.items()])


def with_notes_on_limits(model: Model) -> Model:
    """An axis that the code's branches hold close to its example would pass for a dynamic one."""
    texts = []
    for name, example in model.example_sizes.items():
        limits = [
            each
            for each in model.conditions
            if each.reason.endswith((BRANCH_ON_SIZE, SAME_STEPS)) and each.relation != "!="
        ]
        for size in (example + 1, 2 * example):
            if unmet := next((each for each in limits if each.holds({name: size}) is False), None):
                texts.append(f"The axis {name} is limited, and cannot be {size}: the translation needs {unmet}.")
                break
    return _noted(model, texts)


def _noted(model: Model, texts: Iterable[str]) -> Model:
    return model.model_copy(update={"notes": (*model.notes, *(Note(kind="assumed", text=text) for text in texts))})


def _recurrent_sizes(model: Model, types: Mapping[int, TensorType]) -> Iterator[tuple[Dim | None, Dim | None]]:
    for node in model.graph.nodes:
        inputs = [types[value] for value in node.inputs]
        yield node.op.time_size(inputs), node.op.batch_size(inputs)


def _looking_along(model: Model, types: Mapping[int, TensorType], port: Port, axis: int) -> Iterator[tuple[Node, int]]:
    """The first nodes that do not treat an input's axis entry by entry, each with where it is, from the end."""
    axes = {port.value: axis}
    for node in model.graph.nodes:
        inputs = [types[value] for value in node.inputs]
        for position, value in enumerate(node.inputs):
            if value in axes:
                found = node.op.follow(inputs, position, axes[value]) if isinstance(node.op, ops.PlainOp) else None
                if found is None:
                    yield node, axes[value] - inputs[position].rank
                else:
                    axes[node.outputs[0]] = found


def _meets_weights(model: Model, node: Node, axis: int) -> bool:
    if isinstance(node.op, ops.Convolve):
        return axis == 1 - node.op.kernel.ndim
    if isinstance(node.op, ops.MatMul):
        return any(
            isinstance(each.op, ops.Constant) and each.outputs[0] == node.inputs[1] for each in model.graph.nodes
        )
    return isinstance(node.op, ops.Recurrent | ops.CellStep) and axis == -1
