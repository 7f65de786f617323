"""How readers and passes put a model together."""

from __future__ import annotations

import itertools
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal

import numpy as np
import numpy.typing as npt

from .._errors import AssumptionWarning, Error, located
from .._limits import MAX_NODES, check_limit, check_tensor_size
from . import dims
from .base import STORED_TYPE, DType, Kind, NDArray, TensorType, map_dims, size_names, with_sizes
from .dims import Dim, Symbolic
from .graph import Graph, Node, Port
from .model import FixedAxis, Model, Note, Output
from .op import Op, PlainOp
from .ops import Constant, Size
from .sizes import Sizes
from .value import Operand, Value

_OPENED = itertools.count(1)


class Builder:
    """Adds nodes one by one, checking types as it goes and folding ops on constants.

    Axes left dynamic get names, which ops then merge or fix as they require (see `Sizes`).
    """

    def __init__(self, parent: Builder | None = None) -> None:
        self.parent = parent
        self.depth: int = next(_OPENED) if parent else 0  # of two open subgraphs, the later lies in the earlier
        self.sizes: Sizes = parent.sizes if parent else Sizes(solving=True)
        self.notes: list[Note] = parent.notes if parent else []
        self.captured: dict[Value, Value] = {}  # a value of the parent -> the input that stands for it here
        self._inputs: list[Port] = []
        self._nodes: list[Node] = []
        self._ids = itertools.count()
        self._unnamed: dict[str, str] = {}  # a made-up axis name -> its input

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        """Attribute the nodes and errors of the block to this place in the source."""
        outer, self.sizes.place = self.sizes.place, place
        try:
            with located(place):
                yield
        finally:
            self.sizes.place = outer

    def input(
        self, name: str, dtype: DType, shape: Sequence[Dim | str | None], example: Sequence[int] | None = None
    ) -> Value:
        """Declare an input. An axis is a size, a name, or None to be named later after its role."""
        if example is not None and (
            len(example) != len(shape) or any(isinstance(a, int) and a != b for a, b in zip(shape, example))
        ):
            raise Error(f"the example for input {name!r} has shape {tuple(example)}; the model takes {tuple(shape)}")
        name = _unique(name, [port.name for port in self._inputs])
        axes: list[Dim] = []
        for axis, size in enumerate(shape):
            if size is None:
                size = _unique(f"{_identifier(name)}_{axis}", self._unnamed)
                self._unnamed[size] = name
            if isinstance(size, str):
                if example is not None and self.sizes.examples.setdefault(size, int(example[axis])) != example[axis]:
                    raise Error(f"the examples disagree on {size}: {self.sizes.examples[size]} and {example[axis]}")
                if self.sizes.examples.get(size) == 0:
                    raise Error(f"axis {axis} of the example for input {name!r} is empty; give at least one entry")
                size = dims.symbol(size)
            axes.append(size)
        port = Port(name=name, value=next(self._ids), dtype=dtype, shape=tuple(axes))
        self._inputs.append(port)
        return Value(self, port.value, port.type)

    def constant(self, array: npt.ArrayLike) -> Value:
        return self.apply(Constant(value=np.asarray(array)))[0]

    def operand(self, item: Operand, kind: Kind | None = None) -> Value:
        """A value for a number, an array or a size, converted to `kind` if that is given."""
        if isinstance(item, Symbolic):
            item = self.apply(Size(size=item))[0]
        value = item if isinstance(item, Value) else self.constant(item)
        return value.cast(kind) if kind else value

    def apply(self, op: Op, *inputs: Value) -> tuple[Value, ...]:
        """Add a node, in the innermost subgraph that one of its inputs belongs to."""
        builder = max((value.builder for value in inputs), key=lambda each: each.depth, default=self)
        return builder._add(op, [builder.adopt(value) for value in inputs])

    def subgraph(self) -> Builder:
        """A builder for a loop's step. Outer values that it uses become its last inputs, listed in `captured`."""
        return Builder(self)

    def adopt(self, value: Value) -> Value:
        if value.builder is self:
            return value
        if self.parent is None:
            raise Error("a value of another model, or of a loop's step, is used outside it")
        if value.array is not None:
            return self.constant(value.array)
        if value not in self.captured:
            self.captured[value] = self.input("context", STORED_TYPE[value.kind], value.shape)
        return self.captured[value]

    def inline(self, graph: Graph, inputs: Sequence[Value], sizes: Mapping[str, Dim] | None = None) -> list[Value]:
        """Add another graph's nodes, with its named sizes replaced by `sizes`, and give its outputs."""
        values = {port.value: value for port, value in zip(graph.inputs, inputs, strict=True)}
        for node in with_sizes(graph.nodes, sizes or {}):
            with self.at(node.origin):
                values.update(zip(node.outputs, self.apply(node.op, *(values[each] for each in node.inputs))))
        return [values[each] for each in graph.outputs]

    def note(self, kind: Literal["changed", "unused"], text: str) -> None:
        if (note := Note(kind=kind, text=text)) not in self.notes:
            self.notes.append(note)

    def assume(self, fact: str, value: object, why: str) -> None:
        """Warn that the source does not record a fact, and keep the assumption in the model."""
        text = f"{why}; assuming {fact}={value!r}. State it with read(..., {fact}=...) or --set {fact}=..."
        if (note := Note(kind="assumed", text=text)) not in self.notes:
            self.notes.append(note)
            warnings.warn(text, AssumptionWarning, stacklevel=2)

    def graph(self, outputs: Sequence[Value]) -> Graph:
        results = tuple(self.adopt(value).id for value in outputs)
        graph = Graph(inputs=tuple(self._inputs), nodes=tuple(self._nodes), outputs=results).pruned()
        for node in graph.nodes:
            if isinstance(node.op, Constant):
                with located(node.origin):
                    node.op.refuse_nan()
        return map_dims(graph, self.sizes.resolve)

    def finish(
        self,
        outputs: Sequence[tuple[str, Value]],
        *,
        source: str,
        int_type: Literal["int32", "int64"] | Sequence[Literal["int32", "int64"]] = "int32",
        states: Sequence[tuple[Value, Value]] = (),
    ) -> Model:
        """The model. `int_type` is for integer outputs, all or each. `states` pairs an input with its next value."""
        state_ports = [next(port for port in self._inputs if port.value == old.id) for old, _ in states]
        self._inputs = [port for port in self._inputs if port not in state_ports] + state_ports
        int_types: list[DType] = [int_type] * len(outputs) if isinstance(int_type, str) else list(int_type)
        int_types += [port.dtype for port in state_ports]
        named = [*outputs, *((f"{port.name}_next", new) for port, (_, new) in zip(state_ports, states))]
        taken = [port.name for port in self._inputs]
        declared = []
        for (name, value), integer in zip(named, int_types, strict=True):
            taken.append(_unique(name, taken))
            declared.append(Output(name=taken[-1], dtype=integer if value.kind == "int" else STORED_TYPE[value.kind]))
        graph = self.graph([value for _, value in named])
        roles = self._roles(graph)
        renaming = {old: dims.symbol(new) for old, new in roles.items()}
        conditions = map_dims(tuple(self.sizes.conditions.values()), self.sizes.resolve)
        for condition in conditions:
            if condition.holds({}) is False:
                raise Error(f"the model's sizes contradict each other: it needs {condition}")
        still_open = size_names(graph.inputs)
        return Model(
            graph=with_sizes(graph, renaming),
            outputs=tuple(declared),
            state_count=len(states),
            conditions=with_sizes(tuple(each for each in conditions if each.holds({}) is None), renaming),
            fixed_axes=tuple(
                FixedAxis(input=port.name, axis=axis, reason=self.sizes.fixed_because[size.name])
                for port in self._inputs
                for axis, size in enumerate(port.shape)
                if isinstance(size, Symbolic) and size.name in self.sizes.fixed_because
            ),
            example_sizes={roles.get(name, name): n for name, n in self.sizes.examples.items() if name in still_open},
            source=source,
            notes=tuple(self.notes),
        )

    def _add(self, op: Op, inputs: Sequence[Value]) -> tuple[Value, ...]:
        check_limit("the number of nodes", len(self._nodes), MAX_NODES)
        op = map_dims(op, self.sizes.resolve)
        types = op.output_types(self.sizes, [value.type for value in inputs])
        if (folded := self._folded(op, inputs, types[0])) is not None:
            op, inputs = Constant.folded(folded), ()
        node = Node(
            op=op,
            inputs=tuple(value.id for value in inputs),
            outputs=tuple(next(self._ids) for _ in types),
            origin=self.sizes.place,
        )
        self._nodes.append(node)
        return tuple(Value(self, value, type_, node, tuple(inputs)) for value, type_ in zip(node.outputs, types))

    def _folded(self, op: Op, inputs: Sequence[Value], result: TensorType) -> NDArray | None:
        arrays = [value.array for value in inputs if value.array is not None]
        if isinstance(op, Constant) or not isinstance(op, PlainOp) or len(arrays) < len(inputs) or size_names(op):
            return None
        shape = [dims.fixed(size) for size in result.shape]
        check_tensor_size("a constant", shape)
        with np.errstate(all="ignore"):
            return np.asarray(op.evaluate(arrays))

    def _roles(self, graph: Graph) -> dict[str, str]:
        """New names for the unnamed axes that act as the batch or as time."""
        types = graph.infer(Sizes())
        batches: list[Dim] = []
        times: list[Dim] = []
        rows: list[Dim] = []  # another loop over the same rows is not over time either
        for node in graph.nodes:
            inputs = [types[value] for value in node.inputs]
            time, batch = node.op.time_size(inputs), node.op.batch_size(inputs)
            if time and node.op.subgraph and (inner := _time_of_one_row(node.op.subgraph)):
                time, batch = inner, time
                rows.append(batch)
            times.append(time or 0)
            batches.append(batch or 0)
        roles: dict[str, str] = {}
        taken = size_names(graph.inputs)
        for role, sizes in (("time", [size for size in times if size not in rows] or times), ("batch", batches)):
            for name in (name for size in sizes for name in sorted(dims.names(size))):
                if name in self._unnamed and name not in roles:
                    roles[name] = _unique(
                        f"{_identifier(self._unnamed[name])}_{role}" if role in taken else role, taken
                    )
                    taken.add(roles[name])
        return roles


def _time_of_one_row(step: Graph) -> Dim | None:
    """If a loop's step runs a single row over a dynamic axis, then that is time, and the loop runs over the batch."""
    types = step.infer(Sizes())
    for node in step.nodes:
        inputs = [types[value] for value in node.inputs]
        if isinstance(time := node.op.time_size(inputs), Symbolic) and node.op.batch_size(inputs) == 1:
            return time
    return None


def _unique(name: str, taken: Iterable[str]) -> str:
    used = set(taken)
    name = name or "tensor"
    return next(
        each for each in itertools.chain([name], (f"{name}_{n}" for n in itertools.count(1))) if each not in used
    )


def _identifier(name: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", name.removesuffix(":0"), flags=re.ASCII)
