"""Wires a checkpoint's cells into a model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...._errors import Error
from ....schema import Builder, Cell, Model, Value, compose
from ....schema.base import NDArray
from ....schema.model import Note
from ...partial import mark_partial
from ...request import Request
from .facts import GraphlessFacts
from .naming import FUSED_LSTMS, CellVariables, cell_groups, chosen_stack, is_training_state
from .weights import CellReader

SOURCE = "a TensorFlow 1 checkpoint without a graph"


def read_variables(variables: Mapping[str, NDArray], request: Request) -> Model:
    """Takes (x, sequence_length), or x alone given one example. Gives the outputs, then each cell's (c, h)."""
    facts = request.facts(GraphlessFacts, SOURCE)
    request.refuse_tensor_names(SOURCE)
    names = [name for name in variables if not is_training_state(name, variables)]
    groups = chosen_stack(cell_groups(names, variables), facts.scope)
    builder = Builder()
    reader = CellReader(builder, variables, facts)
    cells = {group.scope: reader.cell(group, names) for group in groups}
    used = {name for group in groups for shards in group.names.values() for name in shards}
    if unused := sorted(set(names) - used):
        builder.note("unused", f"variables outside the recurrent stack: {', '.join(unused)}")
    if idle := sorted(facts.model_fields_set & {"forget_bias", "cell_clip", "proj_clip", "cell"} - reader.asked):
        builder.note("unused", f"facts that apply to none of the cells: {', '.join(idle)}")
    text = f"without the graph, the cells are taken to use {facts.nonlinearity} and to have no residual connections"
    builder.notes.append(Note(kind="assumed", text=text))
    if all(group.spelling in FUSED_LSTMS for group in groups):
        time_major = facts.time_major or "time_major" not in facts.model_fields_set
    else:
        time_major = reader.fact("time_major", "the order of the input's axes")
    x, lengths = _inputs(builder, request.examples, cells[groups[0].scope].input_size, time_major)
    outputs, states = _wire(groups, cells, x if time_major else x.swap(0, 1), lengths)
    if unused:
        mark_partial(builder)
    outputs = [(name, y if time_major else y.swap(0, 1)) for name, y in outputs]
    return builder.finish([*outputs, *states], source="TensorFlow 1 checkpoint, without a graph")


def _inputs(
    builder: Builder, examples: Sequence[NDArray] | None, width: int, time_major: bool
) -> tuple[Value, Value | None]:
    if examples is not None and len(examples) not in (1, 2):
        raise Error(f"got {len(examples)} example inputs; {SOURCE} takes (x, sequence_length), or x alone")
    shapes = [example.shape for example in examples] if examples else [None, None]
    x = builder.input("x", "float32", [*(("time", "batch") if time_major else ("batch", "time")), width], shapes[0])
    return x, builder.input("sequence_length", "int32", ["batch"], shapes[1]) if len(shapes) == 2 else None


def _wire(
    groups: Sequence[CellVariables], cells: Mapping[str, Cell], x: Value, lengths: Value | None
) -> tuple[list[tuple[str, Value]], list[tuple[str, Value]]]:
    """The time-major outputs and the final states."""
    blocks: dict[int | None, dict[bool, list[CellVariables]]] = defaultdict(lambda: defaultdict(list))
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


def _check_complete(
    groups: Sequence[CellVariables], blocks: Mapping[int | None, Mapping[bool, Sequence[CellVariables]]]
) -> None:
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
