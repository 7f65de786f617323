"""Branches on a tensor's entries.

The model is run again for each side. A side on which its code raises an exception is a guard, and is assumed never to
be taken. Otherwise both sides are translated, and the condition chooses between their results.
"""

import dis
import inspect
from collections.abc import Callable, Hashable, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._errors import Error, Unsupported
from ...schema import Value
from .context import ModelRaises
from .dispatch import Dispatcher
from .kept import Checkpoint, Fields, content, held, value_of
from .sharing import Choice

_MOST_BRANCHES = 31
_NOT_THE_MODELS = (str(Path(__file__).parents[2]), inspect.getfile(contextmanager))
_ENDS_OF_EXPRESSIONS = ("RAISE", "RETURN", "POP_", "JUMP", "STORE", "FOR_")
_ADVICE = "use torch.where, or move the branch out of the model"


@dataclass(frozen=True)
class Outcome:
    """What a call gives, and what the model holds afterwards."""

    outputs: list[tuple[str, Value]]
    kept: dict[str, Any]
    end: Checkpoint


@dataclass(eq=False)
class _Fork(BaseException):
    """Stops a run at a branch whose side has not been chosen yet."""

    index: int
    condition: Value
    site: Hashable | None
    place: str
    is_in_step: bool  # the symbolic one of a loop


class Branches:
    """One call of a model, along every path that its code can take."""

    def __init__(self, dispatch: Dispatcher, module: Any, run: Callable[[], list[tuple[str, Value]]]) -> None:
        self._dispatch, self._cx, self._module, self._run = dispatch, dispatch.cx, module, run
        self._start = Checkpoint(dispatch, module)
        self._guards: dict[Hashable, bool] = {}  # so that one in a loop is not tried at every step
        self._two_sided: set[Hashable] = set()  # in a loop's symbolic step, these are left to the loop
        self._count = 0

    def outcome(self) -> Outcome:
        result = self._followed(self._attempt({}), {})
        if isinstance(result, Error):
            raise result
        result.end.restore()
        return result

    def _attempt(self, answers: Mapping[int, bool]) -> Outcome | _Fork | Error:
        cx, taken = self._cx, list[tuple[Value, bool]]()

        def branch(condition: Value, site: Hashable | None) -> bool:
            if cx.steps and site in self._two_sided:
                return cx.steps[-1].branch(condition)
            answer = next((answer for known, answer in taken if known is condition), self._guards.get(site))
            answer = answers.get(len(taken), answer)
            if answer is None:
                raise _Fork(len(taken), condition, site, cx.locate(), bool(cx.steps))
            taken.append((condition, answer))
            return answer

        self._start.restore()
        learnt = Fields(cx, cx.sizes, cx.builder)
        cx.branch = branch
        try:
            outputs = self._run()
        except _Fork as fork:
            return fork
        except Error as error:
            if not answers or not _is_deliberate(error):
                raise
            learnt.restore()
            return error
        kept = {path: content(self._dispatch, item) for path, item in held(self._dispatch, self._module).items()}
        return Outcome(outputs, kept, Checkpoint(self._dispatch, self._module))

    def _followed(self, result: Outcome | _Fork | Error, answers: Mapping[int, bool]) -> Outcome | Error:
        if not isinstance(result, _Fork):
            return result
        if result.site in self._guards or (result.is_in_step and result.site in self._two_sided):
            return self._followed(self._attempt(answers), answers)
        choices = {side: {**answers, result.index: side} for side in (True, False)}
        starts = {side: self._attempt(choices[side]) for side in choices}
        alive = [side for side in starts if not isinstance(starts[side], Error)]
        if len(alive) == 1 and result.site is not None:
            self._guards[result.site] = alive[0]
        if len(alive) == 2 and result.site is not None:
            self._two_sided.add(result.site)
            if result.is_in_step:
                return self._followed(result, answers)
        self._count += len(alive) == 2
        if self._count > _MOST_BRANCHES:
            raise _refusal(result, f"there are more than {_MOST_BRANCHES + 1} paths through it, as in a loop")
        if_true, if_false = (self._followed(starts[side], choices[side]) for side in (True, False))
        if isinstance(if_true, Outcome) and isinstance(if_false, Outcome):
            return self._joined(result, if_true, if_false)
        if isinstance(if_true, Outcome) or isinstance(if_false, Outcome):
            self._cx.assume_passed(result.place)
        return if_true if isinstance(if_true, Outcome) else if_false

    def _joined(self, fork: _Fork, if_true: Outcome, if_false: Outcome) -> Outcome:
        if fork.condition.builder is not self._cx.builder:
            raise _refusal(fork, "it lies in a loop over time")
        choice = Choice(lambda shape: fork.condition.cast("bool").reshape())

        def chosen(a: Value, b: Value) -> Value:
            if a.type != b.type:
                raise _refusal(fork, f"its sides give {a} and {b}".replace("<", "a ").replace(">", ""))
            with self._cx.builder.at(fork.place):
                return choice(a, b)

        if [name for name, _ in if_true.outputs] != [name for name, _ in if_false.outputs]:
            raise _refusal(fork, "its sides return different things")
        outputs = [(name, chosen(a, b)) for (name, a), (_, b) in zip(if_true.outputs, if_false.outputs)]
        kept = {}
        for path in if_true.kept | if_false.kept:
            a, b = if_true.kept.get(path, ...), if_false.kept.get(path, ...)
            values = [None] if a is b else [value_of(self._dispatch, each) for each in (a, b)]
            if a is not b and None in values and not is_same_setting(a, b):
                raise _refusal(fork, f"its sides leave different things in {path}")
            kept[path] = a if None in values else chosen(*values)
        return Outcome(outputs, kept, if_false.end)


def is_same_setting(a: Any, b: Any) -> bool:
    """Of two things that a model holds. A tensor is the same as itself alone."""
    return a is b or (type(a) is type(b) and not hasattr(a, "shape") and a == b)


def _refusal(fork: _Fork, why: str) -> Unsupported:
    return Unsupported(f"{fork.place}: the code branches on a tensor's entries, and {why}; {_ADVICE}")


def _is_deliberate(error: Error) -> bool:
    """Whether the model's code had reached a `raise` or a failing `assert`, or was writing the message for one."""
    if isinstance(error, ModelRaises):
        return True
    trace, last = (error.__cause__ or error).__traceback__, None
    while trace:
        if trace.tb_frame.f_globals.get("__name__") == "_pytest.assertion.rewrite":  # it explains a failed assert
            return True
        last = last if trace.tb_frame.f_code.co_filename.startswith(_NOT_THE_MODELS) else trace
        trace = trace.tb_next
    if last is None:
        return False
    for step in dis.get_instructions(last.tb_frame.f_code):
        if step.offset >= last.tb_lasti and step.opname.startswith(_ENDS_OF_EXPRESSIONS):
            return step.opname == "RAISE_VARARGS"
    return False
