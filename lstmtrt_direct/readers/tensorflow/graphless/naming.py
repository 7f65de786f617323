"""Finds the cells, and the stacks that they form, by the names of their variables."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from posixpath import commonpath

from ...._errors import Error, Unsupported
from ....schema.base import NDArray
from ....schema.cell import CellKind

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
UNCLIPPED_LSTMS = ("basiclstmcell", "layernormbasiclstmcell", "cudnncompatiblelstmcell")
FUSED_LSTMS = ("lstmfusedcell", "lstmblockwrapper")
KINDS: dict[str, CellKind] = {
    **dict.fromkeys(("lstmcell", "lstmblockcell", *UNCLIPPED_LSTMS, *FUSED_LSTMS), "lstm"),
    **dict.fromkeys(("grucell", "grublockcell", "cudnncompatiblegrucell"), "gru"),
    "basicrnncell": "rnn",
}
_NOT_A_CELL = re.compile("dense|fullyconnected|wrapper|projection|attention|logits|softmax|conv|coupled|ugrnn|phased")
_LAYER = re.compile(r"cell_?(\d+)", re.IGNORECASE)
_DIRECTION = re.compile(r"(.*_)?(fw|bw)", re.IGNORECASE)
_TRAINING_COUNTER = re.compile(r"(.*/)?(beta[12]_power|global_step)(_\d+)?")


@dataclass
class CellVariables:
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


def is_training_state(name: str, variables: Mapping[str, NDArray]) -> bool:
    """An optimiser's slot is named after its variable, at times under a scope of its own."""
    *owner, slot = name.split("/")
    is_slot = slot != "ExponentialMovingAverage" and any("/".join(owner[n:]) in variables for n in range(len(owner)))
    return is_slot or bool(_TRAINING_COUNTER.fullmatch(name))


def cell_groups(names: Sequence[str], variables: Mapping[str, NDArray]) -> list[CellVariables]:
    groups: dict[str, CellVariables] = {}
    for name in sorted(names, key=lambda each: (len(each), each)):  # shard 10 comes after shard 9
        for role, spellings in _ROLES.items():
            if found := re.fullmatch(f"(.+?)/(?:{spellings})", name, re.IGNORECASE):
                groups.setdefault(found[1], CellVariables(found[1])).names.setdefault(role, []).append(name)
                break
    standard = [group for group in groups.values() if group.spelling in KINDS]
    renamed = [
        group
        for group in groups.values()
        if group.spelling not in KINDS and not _NOT_A_CELL.search(group.spelling) and kinds_by_shape(group, variables)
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


def kinds_by_shape(group: CellVariables, variables: Mapping[str, NDArray]) -> list[CellKind]:
    if "gates_kernel" in group.names:
        return ["gru"]
    if "kernel" not in group.names or variables[group.names["kernel"][0]].ndim != 2:
        return []
    if set(group.names) - {"kernel", "bias"}:
        return ["lstm"]
    rows, columns = variables[group.names["kernel"][0]].shape
    fits: dict[CellKind, bool] = {"lstm": columns % 4 == 0 and rows > columns // 4, "rnn": rows > columns}
    return [kind for kind in fits if fits[kind] and "bias" in group.names]


def chosen_stack(groups: Sequence[CellVariables], scope: str) -> list[CellVariables]:
    """The cells of the one stack under `scope`, in the order in which they run."""
    by_root: dict[str, list[CellVariables]] = defaultdict(list)
    for group in groups:
        by_root[group.place()[0]].append(group)
    stacks: dict[str, list[CellVariables]] = {}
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
