"""One call of a PyTorch program as a Model: its inputs, its outputs, and the checks that they are all there is."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..._errors import Error, Unsupported
from ...passes.roll import roll_steps
from ...runtime.host_arrays import to_numpy
from ...schema import Model, Value
from ...schema.base import STORED_TYPE, DType, NDArray, size_names
from .. import _holds_arrays
from .constants import Constants, dtype_name
from .context import PACKED_ROWS, Context, Untranslated
from .dispatch import Dispatcher
from .longest import with_padded_lengths
from .size import Size
from .tensor import Tensor, ancestors, kind_of_dtype

# Runs the program on its arguments, whose tensors are Tensors, and gives its result likewise.
Run: TypeAlias = Callable[[Dispatcher, list[Any]], Any]


def read_program(
    run: Run, examples: Sequence[Any], names: Sequence[str], constants: Constants, source: str, *, twice: bool = True
) -> Model:
    """A second call shows whether the program remembers anything, or draws random numbers outside PyTorch."""
    model = _one_call(run, examples, names, constants, source)
    if twice and not _same(model, _one_call(run, examples, names, constants, source)):
        raise Unsupported(
            "the model does something else on its second call, so it keeps state or is random; "
            "make forward take the state as an argument and return it"
        )
    return roll_steps(model)


def _same(a: Model, b: Model) -> bool:
    of_a: dict[str, NDArray] = {}
    of_b: dict[str, NDArray] = {}
    same_ops = a.graph.model_dump(context=of_a) == b.graph.model_dump(context=of_b)
    return same_ops and all(np.array_equal(array, of_b[key]) for key, array in of_a.items())


def _one_call(run: Run, examples: Sequence[Any], names: Sequence[str], constants: Constants, source: str) -> Model:
    cx = Context()
    arguments = [_declared(cx, name, example) for name, example in zip(names, examples)]
    dispatcher = Dispatcher(cx, constants)
    try:
        named = list(_outputs(dispatcher, "", run(dispatcher, arguments)))
        if cx.failure:
            raise cx.failure
    except Error as error:
        # After a refusal the shapes are guesses, so only another refusal is worth reporting with it.
        if cx.refusals:
            _refuse([*cx.refusals, *([str(error)] if isinstance(error, Unsupported) else [])])
        raise
    cx.locate = str
    if not named:
        raise Error("the model returns no tensor")
    _check_translated(cx, [value for _, value in named])
    values = [value for _, value in named]
    values = with_padded_lengths(cx, values) if cx.longest else values
    if unused := constants.unused():
        cx.builder.note("unused", f"The call does not use {', '.join(unused)}.")
    labels = [name or ("output" if len(named) == 1 else f"output_{n}") for n, (name, _) in enumerate(named)]
    return cx.builder.finish(list(zip(labels, values)), source=source, int_type="int64")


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
    if isinstance(example, dict | list | tuple) and _holds_arrays(example):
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
    return Tensor.of(cx.builder.input(name, port, [None] * array.ndim, array.shape), dtype)


def _outputs(dispatcher: Dispatcher, name: str, result: Any) -> Iterator[tuple[str, Value]]:
    """Flat, in order, and named where the model names them."""
    if hasattr(result, "_asdict"):
        result = result._asdict()
    elif dataclasses.is_dataclass(result) and not isinstance(result, Tensor | dict):
        result = vars(result)
    if isinstance(result, dict):
        for key, part in result.items():
            yield from _outputs(dispatcher, str(key), part)
    elif isinstance(result, list | tuple):
        for n, part in enumerate(result):
            yield from _outputs(dispatcher, name and f"{name}_{n}", part)
    elif result is not None:
        item = dispatcher.internal(result)
        if not isinstance(item, Tensor) and not isinstance(result, int | float | Size):
            raise Error(f"the model returns a {type(result).__name__}; return tensors, or tuples or dicts of them")
        if isinstance(item, Tensor) and item.rows_of:
            raise Unsupported("the model returns a packed sequence; call pad_packed_sequence before returning")
        yield name, dispatcher.cx.value(item)
