"""Running a source beside its translation, on inputs that it accepts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._errors import Error
from ...runtime.signature import Signature, concrete_shape
from ...schema import Model, ops
from ...schema.base import NDArray
from ..frameworks import framework_failures
from ..frameworks.runner import FP32_BITS, CannotRun, SourceFailed, SourceRunner
from ..report.findings import Difference
from .drawing import A_FULL_ROW, CHUNKS, LOUD, NO_FULL_ROW, SORTED, Style, draw, like_examples
from .errors import TOLERANCES, scaled_errors
from .noise import is_undecided, judged
from .sizes import is_batch, small_sizes
from .trial import Stacked, Trial, stacked

_MANY_CALLS = 64
# The order in which two inputs take turns. Its start shows a result that is kept for one, two or three calls.
_ORDER = (0, 0, 1, 1, *np.random.default_rng(0).integers(0, 2, _MANY_CALLS - 4))
_FEW_CALLS = 4
_PAST_ROUNDING = 0.05


@dataclass(frozen=True)
class Sample:
    """A trial, with what the source gave for it."""

    trial: Trial
    runner: SourceRunner
    expected: Stacked
    unsettled: bool
    changed: bool

    @classmethod
    def of(cls, trial: Trial, runner: SourceRunner) -> "Sample":
        with framework_failures():
            outputs = runner.run([trial.earlier, *trial.calls])[1:] if trial.earlier else runner.run(trial.calls)
            expected = _stacked_like(trial, outputs)
        sample = cls(trial, runner, expected, runner.unsettled, runner.changed)
        sorts = any(isinstance(node.op, ops.TopK) for node in trial.graph.walk())
        return cls.of(trial, runner) if sorts and not sample.ok and runner.sort_stably() else sample

    @cached_property
    def differences(self) -> tuple[Difference, ...]:
        return judged(self.trial, self.trial.reference, self.expected, TOLERANCES["fp32"], self._bits)

    @property
    def ok(self) -> bool:
        return all(each.ok for each in self.differences)

    def _bits(self) -> int:
        with suppress(CannotRun), framework_failures():
            return self.runner.significant_bits(self.trial.calls[0])
        return FP32_BITS

    @property
    def is_outside_domain(self) -> bool:
        """Whether the inputs are none that the model is meant for, though it did not raise."""
        gives_nan = any(np.isnan(y).any() for y in self.expected)
        if self.ok:
            return gives_nan
        values = self.trial.values
        too_long = (
            values[node.inputs[1]].max() > len(values[node.inputs[0]]) for node in self.trial.nodes_with_lengths
        )
        if any(too_long):
            return True
        # Frameworks differ in which ops drop a NaN, so one that may come from the root of a negative input is excused.
        if any(x.dtype.kind == "f" and (x < 0).any() for x in self.trial.given):
            return gives_nan or any(np.isnan(each).any() for each in values.values())
        return gives_nan and not any(map(_numbers_differ, self.trial.reference, self.expected))


def _numbers_differ(ours: NDArray, theirs: NDArray) -> bool:
    if ours.shape != theirs.shape:
        return False
    return bool((scaled_errors(ours, theirs)[~(np.isnan(ours) | np.isnan(theirs))] > _PAST_ROUNDING).any())


def _stacked_like(trial: Trial, calls: list[list[NDArray]]) -> Stacked:
    """Where the source stops early and the translation pads, the padding is taken from the translation."""
    pads = any(note.kind == "changed" and "padded" in note.text for note in trial.model.notes)
    if pads and all(len(outputs) == len(trial.names) for outputs in calls):
        calls = [
            [_filled(np.asarray(y), ours[index]) for y, ours in zip(outputs, trial.reference)]
            for index, outputs in enumerate(calls)
        ]
    if any(note.kind == "changed" and "axes of size 1" in note.text for note in trial.model.notes):
        calls = [[*map(_unsqueezed, outputs, trial.reference), *outputs[len(trial.names) :]] for outputs in calls]
    shapes = [[np.shape(y) for y in outputs] for outputs in calls]
    if odd := next((index for index, each in enumerate(shapes) if each != shapes[0]), None):
        return stacked([calls[odd]] * len(calls))  # which then differs, as the source's calls do from each other
    return stacked(calls)


def _unsqueezed(theirs: NDArray, ours: Sequence[NDArray] | NDArray) -> NDArray:
    """The source's `squeeze()` drops a batch of 1 too."""
    return np.reshape(theirs, ours[0].shape) if np.squeeze(theirs).shape == ours[0].squeeze().shape else theirs


def _filled(theirs: NDArray, ours: NDArray) -> NDArray:
    if theirs.ndim != ours.ndim or theirs.shape == ours.shape or any(np.greater(theirs.shape, ours.shape)):
        return theirs
    filled = ours.astype(np.result_type(theirs, np.float32) if ours.dtype.kind == "f" else ours.dtype)
    filled[tuple(map(slice, theirs.shape))] = theirs
    return filled


class Sampler:
    """`examples` are one call's. They give the values of scalars, such as flags, which no shape would suggest."""

    def __init__(self, model: Model, runner: SourceRunner, examples: Sequence[NDArray] | None) -> None:
        self._model, self.runner, self._examples = model, runner, examples
        self._signature = Signature.of(model)
        self.rejection: CannotRun = SourceFailed("no sizes were found that suit it")

    def small(self) -> Iterator[Sample]:
        """Drawn inputs at two small sizes, and the examples if the source takes neither or they decide nothing."""
        decided, first = False, None
        all_sizes = small_sizes(self._model, self._signature, up_to_example=self.runner.may_remember)
        has_variants = self.runner.may_remember or (len(all_sizes) > 1 and not all(map(is_batch, all_sizes[0])))
        for index, sizes in enumerate((all_sizes * 2)[: 1 + has_variants]):
            sample = self.drawn(sizes, A_FULL_ROW if index else (*NO_FULL_ROW, *A_FULL_ROW), in_a_row=not decided)
            if sample:
                decided = decided or not is_undecided(sample.differences)
                first = first or sample
                yield sample
        if first and decided:
            yield from self._after_other_sizes(first, all_sizes[-1]) if first.changed else ()
            yield from self._with_flags_turned(all_sizes[0])
            return
        for sample in self._last_resorts(all_sizes):
            if sample:
                yield sample
                if not is_undecided(sample.differences):
                    return

    def _last_resorts(self, all_sizes: Sequence[Mapping[str, int]]) -> Iterator[Sample | None]:
        given = self._examples is not None and len(self._examples) == len(self._signature.user_inputs)
        if self._examples and given:
            sizes = self._signature.sizes([x.shape for x in self._examples])
            if sizes not in all_sizes:
                yield self.drawn(sizes, A_FULL_ROW, in_a_row=True)
            yield self._first_accepted([[np.stack([x, x]) for x in self._examples]], in_a_row=True)
        yield from (self.drawn(sizes, [LOUD], in_a_row=True) for sizes in all_sizes[:1])

    def _after_other_sizes(self, first: Sample, sizes: Mapping[str, int]) -> Iterator[Sample]:
        """What the source keeps from a call, such as a cached table, may depend on that call's sizes."""
        trial, states = first.trial, self._signature.state_inputs
        sizes = {axis: trial.sizes[axis] if states and is_batch(axis) else size for axis, size in sizes.items()}
        if sizes == trial.sizes or any(concrete_shape(x, sizes) != concrete_shape(x, trial.sizes) for x in states):
            return
        with suppress(Error):  # sizes that the translation or the source does not take
            earlier, _ = self._signature.host_inputs([x[1] for x in self._draw(sizes, SORTED)])
            later = Trial(self._model, [x[:1] for x in trial.given], self._signature, earlier)
            if not (sample := Sample.of(later, self.runner)).is_outside_domain:
                yield sample

    def _with_flags_turned(self, sizes: Mapping[str, int]) -> Iterator[Sample]:
        for position, port in enumerate(self._signature.user_inputs):
            if port.dtype == "bool" and not port.shape:
                draws = (self._draw(sizes, style) for style in A_FULL_ROW)
                turned = ([~x if index == position else x for index, x in enumerate(inputs)] for inputs in draws)
                yield from filter(None, [self._first_accepted(turned, in_a_row=False)])

    def drawn(
        self, sizes: Mapping[str, int], styles: Iterable[Style], *, in_a_row: bool = False, seed: int = 0
    ) -> Sample | None:
        """The first style that the source accepts. `in_a_row` asks for several calls, if it could remember them."""
        return self._first_accepted((self._draw(sizes, style, seed) for style in styles), in_a_row=in_a_row)

    def _draw(self, sizes: Mapping[str, int], style: Style, seed: int = 0) -> Stacked:
        inputs = draw(self._model, self._signature, sizes, style, 2, seed)
        return like_examples(inputs, self._examples)

    def _first_accepted(self, draws: Iterable[Stacked], *, in_a_row: bool) -> Sample | None:
        """Each draw holds two calls."""
        remembers = in_a_row and self.runner.may_remember
        count = _FEW_CALLS if remembers else CHUNKS if self._model.state_count else 1
        tried: list[Stacked] = []
        for inputs in draws:
            if any(all(map(np.array_equal, inputs, earlier)) for earlier in tried):
                continue
            tried.append(inputs)
            try:
                sample = self._sample(inputs, count)
                if sample.is_outside_domain:
                    raise SourceFailed("it computes NaN or reads past the end of a sequence")
                return self._much_later(inputs, sample) if remembers and sample.unsettled and sample.ok else sample
            except SourceFailed as failure:
                self.rejection = failure
        return None

    def _much_later(self, inputs: Stacked, first_calls: Sample) -> Sample:
        """A source that still counts or collects may only come to use that later."""
        with suppress(SourceFailed):
            if not (many := self._sample(inputs, _MANY_CALLS)).ok:
                return many
            if not (aged := Sample.of(first_calls.trial, self.runner.aged())).ok:
                return aged
        return first_calls

    def _sample(self, inputs: Stacked, count: int) -> Sample:
        order = list(_ORDER[:count]) if count >= _FEW_CALLS else [0, 1, 1][:count]
        try:
            trial = Trial(self._model, [x[order] for x in inputs], self._signature)
        except Error as error:  # examples stand for shapes and types, and may hold any values
            raise SourceFailed(str(error)) from error
        return Sample.of(trial, self.runner)
