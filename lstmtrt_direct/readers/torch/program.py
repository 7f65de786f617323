"""One call of a PyTorch program as a Model: its inputs, its outputs, and the checks that they are all there is."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ..._errors import Error, Unsupported
from ...passes.pipeline import after_reading
from ...schema import Graph, Model, Value, dims
from ...schema.base import NDArray, size_names
from .arguments import Inputs
from .axes import with_named_axes, with_notes_on_fixed_axes
from .complex_tensor import ComplexTensor
from .constants import Constants
from .context import PACKED_ROWS, Context, NeedsReplays, Untranslated
from .dispatch import Dispatcher
from .kept import Checkpoint, held
from .ragged_axes import with_padded_lengths
from .sharing import SharingBuilder, equal
from .single_sizes import Resized
from .size import Size
from .state import batch_of, with_state
from .tensor import TracedTensor, ancestors

# Runs the program on its arguments, whose tensors are Tensors, and gives its result likewise.
Run: TypeAlias = Callable[[Dispatcher, list[Any]], Any]


@dataclasses.dataclass(frozen=True)
class Program:
    run: Run
    input_names: Sequence[str]
    constants: Constants
    source: str
    why_fixed: str | None = None  # with a reason, no axis is left dynamic
    module: Any = None  # the Python object whose attributes the code may change
    resized: Resized = dataclasses.field(default_factory=dict)

    def read(self, examples: Sequence[Any]) -> Model:
        """A second call shows whether the program remembers anything, or draws random numbers outside PyTorch."""
        start = Checkpoint(Dispatcher(Context(), self.constants), self.module)
        with suppress(NeedsReplays):
            model = self._translated(examples, replaying=False)
            counted = self._held_constants()
            again = self._translated(examples, replaying=False)
            later = self._held_constants()
            is_settled = all(np.array_equal(array, later.get(path, array)) for path, array in counted.items())
            if is_settled and computed_alike(model.graph, again.graph):
                return with_named_axes(after_reading(model))
        start.restore()
        return with_named_axes(after_reading(self._translated(examples, replaying=True)))

    def _held_constants(self) -> dict[str, NDArray]:
        """What the code has made or written without its inputs. A count of calls may only matter much later."""
        items = held(Dispatcher(Context(), self.constants), self.module)
        contents = {path: item.memory.read() for path, item in items.items() if type(item) is TracedTensor}
        arrays = {path: value.array for path, value in contents.items() if isinstance(value, Value)}
        return {path: array for path, array in arrays.items() if array is not None}

    def _translated(self, examples: Sequence[Any], *, replaying: bool) -> Model:
        cx = Context(SharingBuilder() if replaying else None)
        inputs, dispatcher = Inputs(cx, self.input_names, examples, self.resized), Dispatcher(cx, self.constants)
        if self.why_fixed:
            for name in list(cx.sizes.examples):
                cx.fix(dims.symbol(name), self.why_fixed)
        call = partial(self._call, dispatcher, inputs)
        with _refusals_first(cx):
            named, states = with_state(dispatcher, self.module, call) if replaying else (call(), [])
        values = [value for _, value in (*named, *states)]
        _check_translated(cx, values)
        _give_lengths_the_batch(cx, named)
        _bound_ragged_axes(cx, values)
        values = with_padded_lengths(cx, values, cx.ragged_axes.values()) if cx.ragged_axes else values
        _name_the_batch(cx)
        if unused := self.constants.unused():
            cx.builder.note("unused", f"The call does not use {', '.join(unused)}.")
        labels = [name or ("output" if len(named) == 1 else f"output_{n}") for n, (name, _) in enumerate(named)]
        states = [(old, new) for (old, _), new in zip(states, values[len(named) :])]
        model = cx.builder.finish(list(zip(labels, values)), source=self.source, int_type="int64", states=states)
        return with_notes_on_fixed_axes(model, cx.uses_of_sizes)

    def _call(self, dispatcher: Dispatcher, inputs: Inputs) -> list[tuple[str, Value]]:
        named = list(_outputs(dispatcher, "", self.run(dispatcher, inputs.arguments(dispatcher))))
        if dispatcher.cx.failure:
            raise dispatcher.cx.failure
        if not named:
            raise Error("the model returns no tensor")
        return named


@contextmanager
def _refusals_first(cx: Context) -> Iterator[None]:
    """After a refusal the shapes are guesses, so only another refusal is worth reporting with it."""
    try:
        yield
    except Error as error:
        if cx.refusals:
            _refuse([*cx.refusals, *([str(error)] if isinstance(error, Unsupported) else [])])
        raise


def _give_lengths_the_batch(cx: Context, outputs: list[tuple[str, Value]]) -> None:
    """No op says so if the code only takes their maximum, and a range for the batch would not reach them."""
    for source in ancestors(each.value for each in cx.ragged_axes.values()):
        if source.node is None and source.kind == "int" and source.rank == 1:
            batch = batch_of(cx, outputs)
            is_dynamic = not isinstance(batch, int) and not cx.depends_on_data(batch)
            if is_dynamic and cx.sizes.example(batch - source.shape[0]) == 0:
                cx.sizes.same(batch, source.shape[0], "the batch and the number of lengths")


def _bound_ragged_axes(cx: Context, outputs: Sequence[Value]) -> None:
    """`lengths.max()` as a size needs a padded length to grow to, also where nothing is packed."""
    unbound = [each for each in cx.ragged_axes.values() if each.bound is None and each.name not in cx.sizes.solved]
    values = ancestors(outputs) if unbound else []
    used = size_names(tuple(value.shape for value in values))
    times = {each.node.op.time_size([x.type for x in each.inputs]) for each in values if each.node}
    padded = [size for size in times if size and not cx.depends_on_data(size)]
    for axis in unbound:
        axis.bound = axis.cut_from
        if axis.bound is None and axis.name in used and len(padded) == 1:
            axis.bound = padded[0]
            cx.assume("The code takes a size from the largest of some lengths. None may exceed the padded length.")


def _name_the_batch(cx: Context) -> None:
    """Cells written out by hand, or taken apart by the tracer, do not show which axis is the batch."""
    still_open = [name for name in cx.sizes.examples if name not in cx.sizes.solved]
    if not cx.cells and len(still_open) == 1 and cx.sizes.fixed_because and still_open[0].endswith("_0"):
        cx.sizes.same(dims.symbol("batch"), dims.symbol(still_open[0]), "the batch and the only dynamic axis")


def computed_alike(a: Graph, b: Graph) -> bool:
    """Whether the outputs are computed alike, whatever the numbering."""
    makers = [{value: node for node in graph.nodes for value in node.outputs} for graph in (a, b)]
    waiting, seen = list(zip(a.outputs, b.outputs)), set()
    while waiting:
        pair = waiting.pop()
        if pair in seen:
            continue
        seen.add(pair)
        ours, theirs = (found.get(value) for found, value in zip(makers, pair))
        if ours and theirs and equal(ours.op, theirs.op) and len(ours.inputs) == len(theirs.inputs):
            waiting += zip(ours.inputs, theirs.inputs)
        elif ours or theirs or pair[0] != pair[1]:
            return False
    return len(a.outputs) == len(b.outputs)


def _check_translated(cx: Context, outputs: Sequence[Value]) -> None:
    used = [value.node.op for value in ancestors(outputs) if value.node]
    if problems := [*cx.refusals, *(op.problem for op in used if isinstance(op, Untranslated))]:
        _refuse(problems)
    if PACKED_ROWS in size_names(tuple(used)):
        raise Unsupported("the number of rows in a packed sequence depends on the data; call pad_packed_sequence first")


def _refuse(problems: Sequence[str]) -> None:
    listed = "".join(f"\n  {problem}" for problem in dict.fromkeys(problems))
    advice = "replace them, move them out of the model, or say what they compute with lt.register_torch_op"
    raise Unsupported(f"these ops cannot be translated; {advice}:{listed}") from None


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
        if isinstance(item, ComplexTensor):
            raise Unsupported("the model returns a complex tensor; return torch.view_as_real of it")
        yield name, dispatcher.cx.value(item)
