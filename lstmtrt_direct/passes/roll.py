"""Rolls the steps of an unrolled cell back into one Recurrent node, wherever that is exact."""

from collections.abc import Sequence

import numpy as np

from ..schema import Dim, Model, Value, compose, ops
from .chains import Chains, Mask, Run
from .editing import Editor, op_of
from .stacking import Stacker


def roll_steps(model: Model) -> Model:
    """The same function with the same ports. Steps whose inputs depend on earlier outputs stay as they are."""
    if sum(isinstance(node.op, ops.CellStep) for node in model.graph.nodes) < 2:
        return model
    editor = Editor(model.graph)
    last_outputs: list[tuple[Value, Value]] = []
    settled: set[Value] = set()
    while runs := _next_runs(editor, settled):
        last_outputs += [_roll(editor, run) for run in runs]
    if not last_outputs:
        return model
    _rejoin_outputs(editor)
    for last_slice, final_h in last_outputs:  # only now, since a stack of outputs needs all its slices
        editor.replace(last_slice, final_h)
    return Model(**{**vars(model), "graph": editor.edited(), "conditions": model.all_conditions()})


def _next_runs(editor: Editor, settled: set[Value]) -> list[Run]:
    """The runs of one chain. Rolling them can tie other chains' inputs to their outputs, so those must wait."""
    view = Chains(editor)
    for chain in view.chains():
        if len(chain) > 1 and chain[-1].new[0] not in settled:
            settled.update(step.new[0] for step in chain)
            if runs := list(view.runs(chain)):
                return runs
    return []


def _roll(editor: Editor, run: Run) -> tuple[Value, Value]:
    """Replace a run. Returns the slice of y that its last step gives, and the final h that can stand for it."""
    first, last = run.steps[0], run.steps[-1]
    stacker = Stacker(editor, may_join=True)
    reverse = stacker.runs_backwards([step.x for step in run.steps])
    steps = run.steps[::-1] if reverse else run.steps
    initial = [editor.current(state) for state in first.old]
    with editor.at(first.new[0].node.origin if first.new[0].node else ""):
        x = stacker.stack([step.x for step in steps])
        assert x is not None
        mask = _stacked_mask(stacker, [step.mask for step in steps], x.shape[1]) if run.is_masked else None
        y, *final = compose.recurrent(
            first.cell,
            x,
            () if all(_is_zero(editor, state) for state in initial) else initial,
            reverse=reverse,
            mask=mask,
            padded_output="previous" if run.reads_kept else "zero",
        )
        if mask is not None and run.reads_kept and not _is_zero(editor, initial[0]):
            y = compose.where(_has_started(mask, len(steps), reverse).unsqueeze(2), y, initial[0])
        for time, step in enumerate(steps):
            editor.replace(step.new[0], y.index(0, time))
            if run.reads_kept and step.kept[0] is not None:
                editor.replace(step.kept[0], step.new[0])
    for new, state in zip(last.new[1:], final[1:]):
        editor.replace(new, state)
    for kept, state in zip(last.kept, final):
        if run.is_masked and kept is not None and editor.current(kept) is kept:
            editor.replace(kept, state)
    return editor.current(last.new[0]), final[0]


def _stacked_mask(stacker: Stacker, masks: Sequence[Mask | None], batch: Dim) -> Value | None:
    rows = [(mask.condition if mask.when else ~mask.condition).broadcast(batch, 1) for mask in masks if mask]
    return stacker.stack([each.squeeze(1) for each in rows])


def _has_started(mask: Value, count: int, reverse: bool) -> Value:
    """For each step and row, whether the run has had a real step by then."""
    so_far = np.tri(count, dtype="float32")
    return mask.builder.constant(so_far.T if reverse else so_far) @ mask.cast("float") > 0.5


def _is_zero(editor: Editor, value: Value) -> bool:
    while isinstance(op_of(value), ops.Broadcast | ops.Reshape | ops.Slice):
        (value,) = editor.sources(value)
    return value.array is not None and not value.array.any()


def _rejoin_outputs(editor: Editor) -> None:
    """Take what is concatenated step by step straight from the whole sequence."""
    stacker = Stacker(editor, may_join=False)
    for joined in reversed(editor.live()):
        op, parts = op_of(joined), editor.sources(joined)
        if isinstance(op, ops.Concat) and len(set(parts)) > 1 and (stacked := stacker.stack(parts)) is not None:
            if parts[0].shape[op.axis] == 1:
                stacked = stacked.squeeze(op.axis + 1)
            with editor.at(joined.node.origin if joined.node else ""):
                editor.replace(joined, stacked.move(0, op.axis).reshape(*joined.shape))
