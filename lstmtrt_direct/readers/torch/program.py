"""One call of a PyTorch program as a Model: its inputs, its outputs, and the checks that they are all there is."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..._errors import Error, Unsupported
from ...passes.pipeline import after_reading
from ...schema import Graph, Model, Value, dims
from ...schema.base import STORED_TYPE, DType, Frozen, size_names
from ...schema.host_arrays import to_numpy
from .. import holds_arrays
from .constants import Constants, dtype_name
from .context import PACKED_ROWS, Context, Untranslated
from .dispatch import Dispatcher
from .ragged_axes import with_padded_lengths
from .size import Size
from .tensor import TracedTensor, ancestors, kind_of_dtype

# Runs the program on its arguments, whose tensors are Tensors, and gives its result likewise.
Run: TypeAlias = Callable[[Dispatcher, list[Any]], Any]


@dataclasses.dataclass(frozen=True)
class Program:
    run: Run
    input_names: Sequence[str]
    constants: Constants
    source: str
    why_fixed: str | None = None  # with a reason, no axis is left open

    def read(self, examples: Sequence[Any]) -> Model:
        """A second call shows whether the program remembers anything, or draws random numbers outside PyTorch."""
        model = self._one_call(examples)
        if not _same(model.graph, self._one_call(examples).graph):
            raise Unsupported(
                "the model does something else on its second call, so it keeps state or is random; "
                "make forward take the state as an argument and return it"
            )
        return after_reading(model)

    def _one_call(self, examples: Sequence[Any]) -> Model:
        cx = Context()
        names = [*self.input_names, *(f"input_{n}" for n in range(len(self.input_names), len(examples)))]
        arguments = [_declared(cx, name, example) for name, example in zip(names, examples)]
        if self.why_fixed:
            for name in list(cx.sizes.examples):
                cx.fix(dims.symbol(name), self.why_fixed)
        named = self._results(Dispatcher(cx, self.constants), arguments)
        values = [value for _, value in named]
        _check_translated(cx, values)
        values = with_padded_lengths(cx, values) if cx.longest else values
        _name_the_batch(cx)
        if unused := self.constants.unused():
            cx.builder.note("unused", f"The call does not use {', '.join(unused)}.")
        labels = [name or ("output" if len(named) == 1 else f"output_{n}") for n, (name, _) in enumerate(named)]
        return cx.builder.finish(list(zip(labels, values)), source=self.source, int_type="int64")

    def _results(self, dispatcher: Dispatcher, arguments: list[Any]) -> list[tuple[str, Value]]:
        cx = dispatcher.cx
        try:
            named = list(_outputs(dispatcher, "", self.run(dispatcher, arguments)))
            if cx.failure:
                raise cx.failure
        except Error as error:
            # After a refusal the shapes are guesses, so only another refusal is worth reporting with it.
            if cx.refusals:
                _refuse([*cx.refusals, *([str(error)] if isinstance(error, Unsupported) else [])])
            raise
        if not named:
            raise Error("the model returns no tensor")
        return named


def _name_the_batch(cx: Context) -> None:
    """Cells written out by hand, or taken apart by the tracer, do not show which axis is the batch."""
    still_open = [name for name in cx.sizes.examples if name not in cx.sizes.solved]
    if not cx.cells and len(still_open) == 1 and cx.sizes.fixed_because and still_open[0].endswith("_0"):
        cx.sizes.same(dims.symbol("batch"), dims.symbol(still_open[0]), "the batch and the only open axis")


def _same(a: Graph, b: Graph) -> bool:
    """Whether the outputs are computed alike, whatever the numbering."""
    makers = [{value: node for node in graph.nodes for value in node.outputs} for graph in (a, b)]
    waiting, seen = list(zip(a.outputs, b.outputs)), set()
    while waiting:
        pair = waiting.pop()
        if pair in seen:
            continue
        seen.add(pair)
        ours, theirs = (found.get(value) for found, value in zip(makers, pair))
        if ours and theirs and _equal(ours.op, theirs.op) and len(ours.inputs) == len(theirs.inputs):
            waiting += zip(ours.inputs, theirs.inputs)
        elif ours or theirs or pair[0] != pair[1]:
            return False
    return len(a.outputs) == len(b.outputs)


def _equal(a: Any, b: Any) -> bool:
    if isinstance(a, Frozen):
        return type(a) is type(b) and all(map(_equal, vars(a).values(), vars(b).values()))
    return bool(a is b or (np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b))


def _check_translated(cx: Context, outputs: Sequence[Value]) -> None:
    used = [value.node.op for value in ancestors(outputs) if value.node]
    if problems := [*cx.refusals, *(op.problem for op in used if isinstance(op, Untranslated))]:
        _refuse(problems)
    if PACKED_ROWS in size_names(tuple(used)):
        raise Unsupported("the number of rows in a packed sequence depends on the data; call pad_packed_sequence first")


def _refuse(problems: Sequence[str]) -> None:
    listed = "".join(f"\n  {problem}" for problem in dict.fromkeys(problems))
    raise Unsupported(f"these ops cannot be translated; replace them, or move them out of the model:{listed}") from None


def _declared(cx: Context, name: str, example: Any) -> Any:
    """The example with an input in place of each array. Every axis is open until an op says otherwise."""
    if type(example).__name__ == "PackedSequence":
        raise Error(f"{name} is a PackedSequence; pass the padded tensor and its lengths, and pack inside the model")
    if isinstance(example, dict | list | tuple) and holds_arrays(example):
        if isinstance(example, dict):
            return {key: _declared(cx, str(key), part) for key, part in example.items()}
        parts = [_declared(cx, f"{name}_{n}", part) for n, part in enumerate(example)]
        return type(example)(*parts) if hasattr(example, "_fields") else type(example)(parts)
    if example is None:
        return None
    array = to_numpy(example, f"the example for {name}")
    dtype = dtype_name(getattr(example, "dtype", array.dtype))
    kind = kind_of_dtype(dtype)
    port: DType = "int64" if dtype == "int64" else STORED_TYPE[kind]
    return TracedTensor.of(cx.builder.input(name, port, [None] * array.ndim, array.shape), dtype)


def _outputs(dispatcher: Dispatcher, name: str, result: Any) -> Iterator[tuple[str, Value]]:
    """Flat, in order, and named where the model names them."""
    if hasattr(result, "_asdict"):
        result = result._asdict()
    elif dataclasses.is_dataclass(result) and not isinstance(result, TracedTensor | dict):
        result = vars(result)
    if isinstance(result, dict):
        for key, part in result.items():
            yield from _outputs(dispatcher, str(key), part)
    elif isinstance(result, list | tuple):
        for n, part in enumerate(result):
            yield from _outputs(dispatcher, name and f"{name}_{n}", part)
    elif result is not None:
        item = dispatcher.internal(result)
        if not isinstance(item, TracedTensor) and not isinstance(result, int | float | Size):
            raise Error(f"the model returns a {type(result).__name__}; return tensors, or tuples or dicts of them")
        if isinstance(item, TracedTensor) and item.rows_of:
            raise Unsupported("the model returns a packed sequence; call pad_packed_sequence before returning")
        yield name, dispatcher.cx.value(item)
