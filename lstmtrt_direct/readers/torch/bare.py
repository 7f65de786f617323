"""The recurrent stack in a state_dict, from its names and shapes alone."""

import re
from collections.abc import Mapping
from itertools import takewhile
from typing import Literal

import numpy as np

from ..._errors import Error
from ...schema import Builder, Cell, Model, Value
from ...schema.base import NDArray
from ..partial import mark_partial
from ..request import Facts, Request
from .cells import Mode, make_cell, run_stack
from .stored import Stored

_NAME = re.compile(r"(?:(.*)\.)?((?:weight|bias)_(?:ih|hh)|weight_hr)(?:_l(\d{1,4})(_reverse)?)?")
_OPTIMIZER_STATE = re.compile(r"(^|\.)state\.\d+\.")
_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
_MOST_LISTED = 12

# (layer, direction) -> weight_ih and so on -> the tensor's full name
Stack = dict[tuple[int, int], dict[str, str]]


class BareFacts(Facts):
    batch_first: bool | None = None
    nonlinearity: Literal["tanh", "relu"] | None = None
    submodule: str | None = None


def read_bare(tensors: Mapping[str, Stored], request: Request, source: str) -> Model:
    facts, builder = request.facts(BareFacts, "bare PyTorch weights"), Builder()
    prefix, stack = _chosen(_stacks(tensors), facts.submodule, list(tensors))
    used = {name for names in stack.values() for name in names.values()}
    if others := [name for name in tensors if name not in used]:
        builder.note("unused", f"Only {prefix or 'the recurrent stack'} was read, and not {_listed(others)}.")
        # An optimiser's tensors are numbered, and are no part of the model.
        if weights := [name for name in others if not _OPTIMIZER_STATE.search(name)]:
            mark_partial(builder)
        if facts.submodule is None and weights:
            why = f"the file also holds {_listed(weights)}, but not the code that applies them"
            builder.assume("submodule", prefix, why)
    if stack.get((0, 0), {}).get("weight_ih", "").endswith("weight_ih"):
        if request.examples and request.examples[0].ndim == 2:
            raise Error("a cell's bare weights run over a batch of sequences; for a single step, give the cell itself")
        builder.note("changed", "These are the weights of a single cell, which is run over the whole sequence.")
    with builder.at(prefix or "rnn"):
        layers = _layers(builder, tensors, stack, facts)
        outputs = _run(builder, layers, request, facts)
    return builder.finish(list(zip(("output", "h_n", "c_n"), outputs)), source=source)


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def _stacks(tensors: Mapping[str, Stored]) -> dict[str, Stack]:
    stacks: dict[str, Stack] = {}
    for name in tensors:
        if match := _NAME.fullmatch(name):
            prefix, weight, layer, reverse = match.groups()
            stacks.setdefault(prefix or "", {}).setdefault((int(layer or 0), bool(reverse)), {})[weight] = name
    return stacks


def _chosen(stacks: Mapping[str, Stack], wanted: str | None, names: list[str]) -> tuple[str, Stack]:
    """`wanted` is a stack's prefix, or any run of that prefix's parts that only one stack has."""
    if not stacks:
        raise Error(
            f"no tensor is named like a recurrent weight (weight_ih_l0); there are {_listed(names) or 'none'}. "
            "Load them into their module and give that, or file.py:function"
        )
    # Wrappers, such as state_dict.module, stand in front of every stack.
    levels = zip(*(prefix.split(".") for prefix in stacks))
    shared = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
    exact = [".".join([*shared[:count], wanted]) for count in range(len(shared) + 1)] if wanted is not None else []
    fitting = [each for each in exact if each in stacks][:1]
    fitting = fitting or [each for each in stacks if not wanted or f".{wanted}." in f".{each}."]
    if len(fitting) != 1:
        problem = f"{len(fitting)} recurrent stacks" + (f" that match {wanted!r}" if wanted else "")
        raise Error(
            f"there are {problem}; state submodule as one of {_listed([repr(each) for each in fitting or stacks])}, "
            "or give the whole module"
        )
    return fitting[0], stacks[fitting[0]]


def _layers(builder: Builder, tensors: Mapping[str, Stored], stack: Stack, facts: BareFacts) -> list[list[Cell]]:
    count, directions = 1 + max(layer for layer, _ in stack), 1 + max(reverse for _, reverse in stack)
    present = {weight for names in stack.values() for weight in names}
    biased = bool(present & {"bias_ih", "bias_hh"})
    needed = [*_WEIGHTS[: 4 if biased else 2], *(present & {"weight_hr"})]
    for layer, direction in np.ndindex(count, directions):
        for weight in needed:
            if weight not in stack.get((layer, direction), {}):
                raise Error(f"{weight}_l{layer}{'_reverse' * direction} is missing; the other tensors need it")
    mode, shapes = _layout(
        builder, {weight: (name, tensors[name].shape) for weight, name in stack[0, 0].items()}, facts
    )

    def cell(layer: int, direction: int) -> Cell:
        wanted = shapes | (
            {"weight_ih": (shapes["weight_ih"][0], directions * shapes["weight_hh"][1])} if layer else {}
        )
        arrays = {
            weight: _weights(name, tensors[name], wanted[weight]) for weight, name in stack[layer, direction].items()
        }
        return make_cell(mode, **arrays)

    return [[cell(layer, direction) for direction in range(directions)] for layer in range(count)]


def _layout(
    builder: Builder, first: Mapping[str, tuple[str, tuple[int, ...]]], facts: BareFacts
) -> tuple[Mode, dict[str, tuple[int, ...]]]:
    """The kind of cell, and the shapes that the first layer's weights must have."""
    for weight, (name, shape) in first.items():
        if weight.startswith("weight") and (len(shape) != 2 or 0 in shape):
            raise Error(f"{name} has shape {shape}; expected a matrix")
    name, (width, output) = first["weight_hh"]
    hidden = first["weight_hr"][1][1] if "weight_hr" in first else output
    modes: dict[int, Mode] = {4 * hidden: "lstm"}
    if "weight_hr" not in first:
        modes |= {3 * hidden: "gru", hidden: "rnn_relu" if facts.nonlinearity == "relu" else "rnn_tanh"}
    if width not in modes:
        raise Error(f"{name} has shape {(width, output)}; {hidden} units need {' or '.join(map(str, modes))} rows")
    if facts.nonlinearity and width != hidden:
        raise Error(f"nonlinearity is a fact of nn.RNN, but these are the weights of an nn.{modes[width].upper()}")
    if not facts.nonlinearity and width == hidden:
        builder.assume("nonlinearity", "tanh", "a state_dict does not record an RNN's nonlinearity")
    matrices = {
        "weight_ih": (width, first["weight_ih"][1][1]),
        "weight_hh": (width, output),
        "weight_hr": (output, hidden),
    }
    return modes[width], {**matrices, "bias_ih": (width,), "bias_hh": (width,)}


def _weights(name: str, tensor: Stored, shape: tuple[int, ...]) -> NDArray:
    if tensor.shape != shape:
        raise Error(f"{name} has shape {tensor.shape}; the other tensors need {shape}")
    array = tensor.load()
    if array.dtype.kind != "f":
        raise Error(f"{name} holds {array.dtype} values; quantised weights are not supported")
    with np.errstate(over="ignore", invalid="ignore"):
        array = array.astype(np.float32)
    if not np.isfinite(array).all():
        raise Error(f"{name} holds NaN or infinite values; use weights saved before training diverged")
    return array


def _run(builder: Builder, layers: list[list[Cell]], request: Request, facts: BareFacts) -> tuple[Value, ...]:
    first, shapes = layers[0][0], [example.shape for example in request.examples or ()]
    if len(shapes) not in (0, 1, 1 + len(first.state_sizes)):
        raise Error(
            f"there are {len(shapes)} example inputs; give the input alone, or the input and every initial state"
        )
    batch = [] if shapes and len(shapes[0]) == 2 else ["batch"]
    if facts.batch_first is None and batch:
        builder.assume("batch_first", False, "a state_dict does not record the order of the axes")
    axes = [*batch, "time"] if facts.batch_first else ["time", *batch]
    x = builder.input("input", "float32", [*axes, first.input_size], shapes[0] if shapes else None)
    state = [
        builder.input(name, "float32", [sum(map(len, layers)), *batch, width], shape)
        for name, width, shape in zip(("h_0", "c_0"), first.state_sizes, shapes[1:])
    ]
    if not batch:
        return tuple(
            each.squeeze(1) for each in run_stack(layers, x.unsqueeze(1), [each.unsqueeze(1) for each in state])
        )
    y, *finals = run_stack(layers, x.swap(0, 1) if facts.batch_first else x, state)
    return y.swap(0, 1) if facts.batch_first else y, *finals
