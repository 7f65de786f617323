"""A checkpoint with no graph: the recurrent stack, from the names and shapes of its variables."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from posixpath import commonpath
from typing import Any, Literal

import numpy as np
from pydantic import PositiveFloat

from ..._errors import Error, Unsupported, located
from ...schema import Activation, Builder, Cell, Conventions, GateNorm, Model, Value, compose
from ...schema.base import NDArray
from ...schema.cell import CellKind, reorder_gates
from ...schema.model import Note
from ..request import Facts, Request

SOURCE = "a TensorFlow 1 checkpoint without a graph"

# What each variable of a cell has been called, in lower case, from TensorFlow 0.x to 1.15.
_KERNEL, _BIAS = "(?:kernel|weights|linear/matrix)", "(?:bias|biases|linear/bias)"
_ROLES = {
    "gates_kernel": f"gates/{_KERNEL}|w_ru",
    "gates_bias": f"gates/{_BIAS}|b_ru",
    "candidate_kernel": f"candidate/(?:input_projection/)?{_KERNEL}|w_c",
    "candidate_bias": f"candidate/(?:input_projection/)?{_BIAS}|b_c",
    "reset_kernel": f"candidate/hidden_projection/{_KERNEL}",
    "reset_bias": f"candidate/hidden_projection/{_BIAS}",
    "projection": rf"projection/{_KERNEL}|w_p_\d+",
    "kernel": rf"{_KERNEL}|w|w_\d+",
    "bias": f"{_BIAS}|b",
    **{f"peephole_{gate}": f"w_{gate}_diag|wc{gate}" for gate in "ifo"},
    **{
        f"{part}_{kind}": f"{part}/{kind}"
        for part in ("input", "forget", "transform", "output", "state")
        for kind in ("gamma", "beta")
    },
}
# Cell scopes, in lower case and without underscores or a trailing number.
_UNCLIPPED_LSTMS = ("basiclstmcell", "layernormbasiclstmcell", "cudnncompatiblelstmcell")
_FUSED_LSTMS = ("lstmfusedcell", "lstmblockwrapper")
_KINDS: dict[str, CellKind] = {
    **dict.fromkeys(("lstmcell", "lstmblockcell", *_UNCLIPPED_LSTMS, *_FUSED_LSTMS), "lstm"),
    **dict.fromkeys(("grucell", "grublockcell", "cudnncompatiblegrucell"), "gru"),
    "basicrnncell": "rnn",
}
_NOT_A_CELL = re.compile("dense|fullyconnected|wrapper|projection|attention|logits|softmax|conv|coupled|ugrnn|phased")
_LAYER = re.compile(r"cell_?(\d+)", re.IGNORECASE)
_DIRECTION = re.compile(r"(.*_)?(fw|bw)", re.IGNORECASE)
_TRAINING_COUNTER = re.compile(r"(.*/)?(beta[12]_power|global_step)(_\d+)?")


class GraphlessFacts(Facts):
    forget_bias: float = 1.0
    cell_clip: PositiveFloat | None = None
    proj_clip: PositiveFloat | None = None
    time_major: bool = False
    nonlinearity: Literal["tanh", "relu", "sigmoid", "softsign", "softplus", "linear"] = "tanh"
    scope: str = ""
    cell: CellKind = "lstm"  # for cells under a name of the user's own


@dataclass
class _Group:
    """The variables of one cell."""

    scope: str
    names: dict[str, list[str]] = field(default_factory=dict)  # by role; several are shards, by rows

    @property
    def spelling(self) -> str:
        return re.sub(r"_|\d+$", "", self.scope.rpartition("/")[2].lower())

    def place(self) -> tuple[str, int | None, bool | None, int]:
        """The stack's name; the layer of a stack of bidirectional layers; if it runs backwards; the inner layer."""
        root, outer, backward, inner = [], None, None, None
        for part in self.scope.split("/")[:-1]:
            if (layer := _LAYER.fullmatch(part)) and inner is None:
                inner = int(layer[1])
            elif (direction := _DIRECTION.fullmatch(part)) and backward is None:
                outer, backward, inner = inner, direction[2].lower() == "bw", None
                root.append(direction[1] or "")
            else:
                root.append(part)
        return "/".join(root), outer, backward, inner or 0


def read_variables(variables: Mapping[str, NDArray], request: Request) -> Model:
    """Takes (x, sequence_length), or x alone given one example. Gives the outputs, then each cell's (c, h)."""
    facts = request.facts(GraphlessFacts, SOURCE)
    request.refuse_tensor_names(SOURCE)
    names = [name for name in variables if not _is_training_state(name, variables)]
    groups = _chosen_stack(_cell_groups(names, variables), facts.scope)
    builder = Builder()
    reader = _CellReader(builder, variables, facts)
    cells = {group.scope: reader.cell(group, names) for group in groups}
    used = {name for group in groups for shards in group.names.values() for name in shards}
    if unused := sorted(set(names) - used):
        builder.note("unused", f"variables outside the recurrent stack: {', '.join(unused)}")
    if idle := sorted(facts.model_fields_set & {"forget_bias", "cell_clip", "proj_clip", "cell"} - reader.asked):
        builder.note("unused", f"facts that apply to none of the cells: {', '.join(idle)}")
    text = f"without the graph, the cells are taken to use {facts.nonlinearity} and to have no residual connections"
    builder.notes.append(Note(kind="assumed", text=text))
    if all(group.spelling in _FUSED_LSTMS for group in groups):
        time_major = facts.time_major or "time_major" not in facts.model_fields_set
    else:
        time_major = reader.fact("time_major", "the order of the input's axes")
    x, lengths = _inputs(builder, request.examples, cells[groups[0].scope].input_size, time_major)
    outputs, states = _wire(groups, cells, x if time_major else x.swap(0, 1), lengths)
    outputs = [(name, y if time_major else y.swap(0, 1)) for name, y in outputs]
    return builder.finish([*outputs, *states], source="TensorFlow 1 checkpoint, without a graph")


def _is_training_state(name: str, variables: Mapping[str, NDArray]) -> bool:
    """An optimiser's slot is named after its variable, at times under a scope of its own."""
    *owner, slot = name.split("/")
    is_slot = slot != "ExponentialMovingAverage" and any("/".join(owner[n:]) in variables for n in range(len(owner)))
    return is_slot or bool(_TRAINING_COUNTER.fullmatch(name))


def _cell_groups(names: Sequence[str], variables: Mapping[str, NDArray]) -> list[_Group]:
    groups: dict[str, _Group] = {}
    for name in sorted(names, key=lambda each: (len(each), each)):  # shard 10 comes after shard 9
        for role, spellings in _ROLES.items():
            if found := re.fullmatch(f"(.+?)/(?:{spellings})", name, re.IGNORECASE):
                groups.setdefault(found[1], _Group(found[1])).names.setdefault(role, []).append(name)
                break
    standard = [group for group in groups.values() if group.spelling in _KINDS]
    renamed = [
        group
        for group in groups.values()
        if group.spelling not in _KINDS and not _NOT_A_CELL.search(group.spelling) and _kinds_by_shape(group, variables)
    ]
    # A dense layer can have a cell's shapes, so a renamed group needs a cell's place or a cell's own variables.
    likely = [group for group in renamed if len(group.names) > 2 or _is_in_a_recurrent_scope(group.scope)]
    if not (cells := standard + likely or renamed):
        shown = ", ".join(sorted(names)[:8]) + (", ..." if len(names) > 8 else "")
        raise Unsupported(
            f"the checkpoint has no .meta graph, and no LSTM, GRU or RNN cell among its variables ({shown}); "
            "put the .meta file beside it, or read a frozen graph or a SavedModel"
        )
    return cells


def _is_in_a_recurrent_scope(scope: str) -> bool:
    parent = ["", *scope.split("/")][-2]
    return bool(_LAYER.fullmatch(parent) or _DIRECTION.fullmatch(parent) or re.fullmatch(r"rnn(_\d+)?", parent))


def _kinds_by_shape(group: _Group, variables: Mapping[str, NDArray]) -> list[CellKind]:
    if "gates_kernel" in group.names:
        return ["gru"]
    if "kernel" not in group.names or variables[group.names["kernel"][0]].ndim != 2:
        return []
    if set(group.names) - {"kernel", "bias"}:
        return ["lstm"]
    rows, columns = variables[group.names["kernel"][0]].shape
    fits: dict[CellKind, bool] = {"lstm": columns % 4 == 0 and rows > columns // 4, "rnn": rows > columns}
    return [kind for kind in fits if fits[kind] and "bias" in group.names]


def _chosen_stack(groups: Sequence[_Group], scope: str) -> list[_Group]:
    """The cells of the one stack under `scope`, in the order in which they run."""
    by_root: dict[str, list[_Group]] = defaultdict(list)
    for group in groups:
        by_root[group.place()[0]].append(group)
    stacks: dict[str, list[_Group]] = {}
    for members in by_root.values():
        is_one_stack = len({group.place() for group in members}) == len(members)
        for stack in [members] if is_one_stack else [[group] for group in members]:
            stacks[commonpath([group.scope.strip("/") for group in stack])] = stack
    scope = scope.strip("/")
    chosen = [name for name in stacks if not scope or f"{name}/".startswith(f"{scope}/")]
    if len(chosen) != 1 and not (scope and scope in stacks):
        problem = f"{len(chosen)} recurrent stacks" if chosen else "no recurrent stack"
        raise Error(
            f"the checkpoint holds {problem}{f' under {scope!r}' if scope else ''}; "
            f"choose one with the fact scope: {', '.join(map(repr, sorted(stacks)))}"
        )
    stack = stacks[chosen[0] if len(chosen) == 1 else scope]
    return sorted(stack, key=lambda group: [each or 0 for each in group.place()[1:]])


class _CellReader:
    def __init__(self, builder: Builder, variables: Mapping[str, NDArray], facts: GraphlessFacts) -> None:
        self._builder, self._variables, self._facts = builder, variables, facts
        self.asked: set[str] = set()

    def fact(self, name: str, what: str) -> Any:
        self.asked.add(name)
        if name not in self._facts.model_fields_set:
            self._builder.assume(name, getattr(self._facts, name), f"a checkpoint does not record {what}")
        return getattr(self._facts, name)

    def cell(self, group: _Group, names: Sequence[str]) -> Cell:
        with located(group.scope):
            kind = self._kind(group)
            weights = _Weights({role: self._joined(shards) for role, shards in group.names.items()})
            if kind == "rnn":
                self.fact("nonlinearity", "a plain RNN's activation")
            fields = self._lstm(group, weights) if kind == "lstm" else _gru(weights) if kind == "gru" else _rnn(weights)
            read = {name for role in group.names.keys() - weights.keys() for name in group.names[role]}
            if others := [name for name in names if name.startswith(f"{group.scope}/") and name not in read]:
                raise Unsupported(
                    f"{', '.join(others)} is no part of TensorFlow 1's {kind.upper()} cells; read it with its graph"
                )
            return Cell(kind=kind, activation=Activation(name=self._facts.nonlinearity), **fields)

    def _kind(self, group: _Group) -> CellKind:
        if group.spelling in _KINDS:
            return _KINDS[group.spelling]
        kinds = _kinds_by_shape(group, self._variables)
        if len(group.names) > 2:
            return kinds[0]
        self.asked.add("cell")
        if "cell" in self._facts.model_fields_set:
            return self._facts.cell if self._facts.cell in kinds or len(kinds) > 1 else kinds[0]
        self._builder.assume(
            "cell", kinds[0], f"{group.scope} is not the name of a TensorFlow cell, but has its shapes"
        )
        return kinds[0]

    def _joined(self, shards: Sequence[str]) -> NDArray:
        arrays = [self._variables[name] for name in shards]
        if any(array.ndim not in (1, 2) or array.shape[1:] != arrays[0].shape[1:] for array in arrays):
            raise Unsupported(
                f"{', '.join(shards)} has shape {arrays[-1].shape}, which no supported cell's weights have"
            )
        return np.concatenate(arrays, dtype="float32", casting="unsafe")

    def _lstm(self, group: _Group, weights: "_Weights") -> dict[str, Any]:
        kernel = reorder_gates(weights.matrix("kernel"), "igfo", "ifgo")
        hidden, fields = kernel.shape[1] // 4, dict[str, Any]()
        if "state_gamma" in weights:
            gates = ("input", "forget", "transform", "output")
            gain, bias = (
                np.concatenate([weights.vector(f"{gate}_{kind}", hidden) for gate in gates])
                for kind in ("gamma", "beta")
            )
            cell_gain, cell_offset = weights.vector("state_gamma", hidden), weights.vector("state_beta", hidden)
            fields["norm"] = GateNorm(gain=gain, cell_gain=cell_gain, cell_offset=cell_offset, epsilon=1e-12)
        else:
            bias = reorder_gates(weights.vector("bias", 4 * hidden), "igfo", "ifgo")
        if "peephole_i" in weights:
            fields["peepholes"] = np.stack([weights.vector(f"peephole_{gate}", hidden) for gate in "ifo"])
        if group.spelling not in _UNCLIPPED_LSTMS:
            fields["cell_clip"] = self.fact("cell_clip", "whether an LSTM clips its state")
        if "projection" in weights:
            fields["projection"] = weights.matrix("projection")
            fields["projection_clip"] = self.fact("proj_clip", "whether an LSTM clips its projection")
        forget_bias, changes = 0.0, ["gates reordered from i, g, f, o to i, f, g, o"]
        if group.spelling != "cudnncompatiblelstmcell":
            forget_bias = self.fact("forget_bias", "the forget bias that an LSTM adds at run time")
            how = "stated" if "forget_bias" in self._facts.model_fields_set else "assumed"
            changes.append(f"a forget bias of {forget_bias} was {how} and folded in")
        return {
            **fields,
            **_split_rows(kernel, fields["projection"].shape[1] if "projection" in fields else hidden),
            "bias": bias + np.repeat([0, forget_bias, 0, 0], hidden),
            "conventions": _conventions("igfo", *changes, forget_bias=forget_bias),
        }


class _Weights(dict[str, NDArray]):
    """A cell's arrays by role. Each is taken once, so what is left is what no cell has."""

    def matrix(self, role: str) -> NDArray:
        if role not in self or self[role].ndim != 2:
            raise Error(f"the cell has no matrix for its {role.replace('_', ' ')}")
        return self.pop(role)

    def vector(self, role: str, size: int) -> NDArray:
        if role not in self or self[role].shape != (size,):
            found = f"has shape {self[role].shape}" if role in self else "is missing"
            raise Error(f"the cell's {role.replace('_', ' ')} {found}; its kernel needs ({size},)")
        return self.pop(role)


def _gru(weights: _Weights) -> dict[str, Any]:
    gates, candidate = reorder_gates(weights.matrix("gates_kernel"), "rz", "zr"), weights.matrix("candidate_kernel")
    hidden, fields = gates.shape[1] // 2, {}
    if "reset_kernel" in weights and weights["reset_kernel"].shape[1:] == candidate.shape[1:]:
        candidate = np.vstack([candidate, weights.matrix("reset_kernel")])
        fields["reset_bias"] = weights.vector("reset_bias", hidden)
    if candidate.shape != (len(gates), hidden):
        raise Error(f"the candidate kernel has shape {candidate.shape}; the gates' needs {(len(gates), hidden)}")
    gates_bias = reorder_gates(weights.vector("gates_bias", 2 * hidden), "rz", "zr")
    return {
        **fields,
        **_split_rows(np.hstack([gates, candidate]), hidden),
        "bias": np.concatenate([gates_bias, weights.vector("candidate_bias", hidden)]),
        "conventions": _conventions("rzn", "gates reordered from r, z, n to z, r, n"),
    }


def _rnn(weights: _Weights) -> dict[str, Any]:
    kernel = weights.matrix("kernel")
    hidden = kernel.shape[1]
    return {**_split_rows(kernel, hidden), "bias": weights.vector("bias", hidden), "conventions": _conventions("h")}


def _split_rows(kernel: NDArray, output_size: int) -> dict[str, NDArray]:
    if len(kernel) <= output_size:
        raise Error(f"the kernel has {len(kernel)} rows; expected the input's width plus {output_size}")
    return {"input_kernel": kernel[:-output_size], "recurrent_kernel": kernel[-output_size:]}


def _conventions(gate_order: str, *changes: str, forget_bias: float = 0.0) -> Conventions:
    return Conventions(framework="TensorFlow 1", gate_order=gate_order, forget_bias=forget_bias, changes=changes)


def _inputs(
    builder: Builder, examples: Sequence[NDArray] | None, width: int, time_major: bool
) -> tuple[Value, Value | None]:
    if examples is not None and len(examples) not in (1, 2):
        raise Error(f"got {len(examples)} example inputs; {SOURCE} takes (x, sequence_length), or x alone")
    shapes = [example.shape for example in examples] if examples else [None, None]
    x = builder.input("x", "float32", [*(("time", "batch") if time_major else ("batch", "time")), width], shapes[0])
    return x, builder.input("sequence_length", "int32", ["batch"], shapes[1]) if len(shapes) == 2 else None


def _wire(
    groups: Sequence[_Group], cells: Mapping[str, Cell], x: Value, lengths: Value | None
) -> tuple[list[tuple[str, Value]], list[tuple[str, Value]]]:
    """The time-major outputs and the final states."""
    blocks: dict[int | None, dict[bool, list[_Group]]] = defaultdict(lambda: defaultdict(list))
    for group in groups:
        _, outer, backward, _ = group.place()
        blocks[outer][bool(backward)].append(group)
    _check_complete(groups, blocks)
    finals: dict[bool, list[Sequence[Value]]] = defaultdict(list)
    for block in blocks.values():
        ys = []
        for backward, layers in block.items():
            y = x
            for group in layers:
                with x.builder.at(group.scope):
                    y, *state = compose.recurrent(cells[group.scope], y, reverse=backward, lengths=lengths)
                finals[backward].append(state)
            ys.append(y)
        x = compose.concat(ys, 2)
    sides = ["_fw", "_bw"] if len(finals) == 2 else [""]
    states = [
        (f"{letter}{side}" + (f"_{layer}" if len(layers) > 1 else ""), value)
        for side, layers in zip(sides, finals.values())
        for layer, state in enumerate(layers)
        for letter, value in reversed(list(zip("hc", state)))
    ]
    return [(f"outputs{side}", y) for side, y in zip(sides, ys)] if None in blocks else [("outputs", x)], states


def _check_complete(groups: Sequence[_Group], blocks: Mapping[int | None, Mapping[bool, Sequence[_Group]]]) -> None:
    runs = [[group.place()[3] for group in layers] for block in blocks.values() for layers in block.values()]
    is_numbered = all(run == list(range(len(run))) for run in runs) and list(blocks) in (
        [None],
        list(range(len(blocks))),
    )
    if not is_numbered or any(
        False not in block or (len(block) == 1 and key is not None) for key, block in blocks.items()
    ):
        raise Error(
            f"a layer or a direction is missing among {', '.join(group.scope for group in groups)}; "
            "read the model with its graph"
        )
