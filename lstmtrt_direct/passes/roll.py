"""Rolls the steps of an unrolled cell back into one Recurrent node, wherever that is exact."""

from collections.abc import Sequence

from ..schema import Dim, Model, Value, arrays, compose, ops
from ..schema.matching import op_of, uniform, unless_zero
from ..schema.rewriter import Editor
from . import packed_states
from .chains import Chains, Mask, Run
from .stacking import Stacker


def roll_steps(model: Model) -> Model:
    """The same function with the same ports. Steps whose inputs depend on earlier outputs stay as they are."""
    if sum(isinstance(node.op, ops.CellStep) for node in model.graph.nodes) < 2:
        return model
    editor = Editor(model.graph, packed_states.RULES)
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
            unless_zero(initial),
            reverse=reverse,
            mask=mask,
            padded_output="previous" if run.reads_kept else "zero",
        )
        if mask is not None and run.reads_kept and uniform(initial[0]) != 0:
            has_started = arrays.cumsum(mask, 0, reverse=reverse) > 0
            y = compose.where(has_started.unsqueeze(2), y, initial[0])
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
