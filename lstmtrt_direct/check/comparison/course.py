"""The trials of one verification, in order. Each is let go before the next, since outputs may be large."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from ...schema import Model
from ...schema.base import NDArray
from ..frameworks import framework_failures
from ..frameworks.runner import CannotRun, SourceFailed, SourceRunner
from ..report.findings import Run
from .drawing import A_FULL_ROW, CHUNKS, LOUD, NO_FULL_ROW, Style, draw, like_examples
from .networks import Networks
from .sampling import Sample, Sampler
from .sizes import range_ends, usual_sizes
from .stages import Stages
from .trial import Stacked, Trial


class Course:
    """`model` is the source as it was read. That of the networks may have been given a state since."""

    def __init__(self, model: Model, networks: Networks, stages: Stages, examples: Sequence[NDArray] | None) -> None:
        self._model, self._networks, self._stages, self._examples = model, networks, stages, examples
        self._same_state = networks.model.state_count == model.state_count
        self._sampler: Sampler | None = None
        self.tried: list[str] = []
        self.source_run = Run("source", False, "the given outputs stand in for it")
        self.network_runs: Sequence[Run] = ()
        self.source_failed = False

    def use_source(self, load: Callable[[], SourceRunner]) -> None:
        try:
            with framework_failures():
                self._sampler = Sampler(self._model, load(), self._examples)
        except CannotRun as reason:
            self._without_source(reason, failed=False)

    def run(self, inputs: Stacked | None, expected: Stacked | None) -> None:
        networks, stages = self._networks, self._stages
        if inputs is not None:
            self._given(inputs, expected)
        for seed, (sizes, styles) in enumerate(self._to_draw(given=inputs is not None)):
            self._drawn(sizes, styles, seed)
        if self._sampler and (self._sampler.runner.may_remember or not stages.is_decided("reference") or inputs):
            self._small()
        if stages.is_undecided:
            self._drawn(usual_sizes(networks.signature), [LOUD], 0)
        if self._sampler and not self.source_run.ran:
            self._without_source(self._sampler.rejection, failed=True)
        if not self.tried:  # the source took nothing, but the networks can still be compared
            self._drawn(usual_sizes(networks.signature), A_FULL_ROW, 0)

    def also_compare_source(self, load: Callable[[], SourceRunner]) -> None:
        """Given outputs show one call at one size. A source that cannot run takes nothing away from them."""
        with suppress(CannotRun):
            with framework_failures():
                sampler = Sampler(self._model, load(), self._examples)
            if wrong := next((sample for sample in sampler.small() if not sample.ok), None):
                self._compare(wrong)

    def _to_draw(self, *, given: bool) -> Iterator[tuple[Mapping[str, int], Sequence[Style]]]:
        """Whether a lower precision will do is asked of the given inputs alone, as drawn ones may be unlike them."""
        signature = self._networks.signature
        usual = usual_sizes(signature)
        if not given:
            yield from ((usual, NO_FULL_ROW), (usual, A_FULL_ROW))
        elif self._stages.precision != "fp32":
            return
        ends, too_large = range_ends(self._networks.model, signature)
        self._stages.notes += [
            f"{axis} was tried up to {size}, not {signature.ranges[axis][2]}, to save memory and time."
            for axis, size in too_large.items()
        ]
        yield from ((sizes, A_FULL_ROW) for sizes in ends if given or sizes != usual)

    def _given(self, inputs: Stacked, expected: Stacked | None) -> None:
        trial = Trial(self._networks.model, self._networks.without_state(inputs))
        if expected is not None:
            self._stages.compare_with_given(trial, expected)
        elif self._sampler and len(inputs) == len(self._model.inputs) - self._model.state_count:
            # A source to which only the build gives a state can answer for the first chunk alone.
            in_source = trial if self._same_state else Trial(self._model, [x[:1] for x in inputs])
            try:
                self._compare(Sample.of(in_source, self._sampler.runner))
            except CannotRun as reason:
                self._without_source(reason, failed=isinstance(reason, SourceFailed))
        self._in_networks(trial)

    def _drawn(self, sizes: Mapping[str, int], styles: Sequence[Style], seed: int) -> None:
        trial = self._accepted(sizes, styles, seed) if self._sampler and self._same_state else None
        if not (self._sampler and self._same_state):
            trial = self._finite(sizes, styles, seed)
        if trial:
            self._in_networks(trial)

    def _accepted(self, sizes: Mapping[str, int], styles: Sequence[Style], seed: int) -> Trial | None:
        """Inputs that the source takes, on which it has been compared."""
        assert self._sampler
        try:
            sample = self._sampler.drawn(sizes, styles, seed=seed)
        except CannotRun as reason:
            self._without_source(reason, failed=False)
            return None
        if sample is None:
            return None
        self._compare(sample)
        return sample.trial

    def _finite(self, sizes: Mapping[str, int], styles: Sequence[Style], seed: int) -> Trial | None:
        """Inputs that the model takes, as far as can be told without its source."""
        model = self._networks.model
        for style in styles:
            inputs = draw(model, self._networks.signature, sizes, style, CHUNKS if model.state_count else 1, seed)
            trial = Trial(model, like_examples(inputs, self._examples))
            if not any(np.isnan(y).any() for y in trial.reference):
                return trial
        return None if self.tried or styles is NO_FULL_ROW else trial

    def _small(self) -> None:
        """What `read` would have compared, with several calls in a row."""
        assert self._sampler
        try:
            for sample in self._sampler.small():
                self._compare(sample)
        except CannotRun as reason:
            self._without_source(reason, failed=False)

    def _compare(self, sample: Sample) -> None:
        self._stages.compare_with_source(sample)
        self.source_run = Run("source", True, sample.runner.description)

    def _in_networks(self, trial: Trial) -> None:
        self.tried.append(str(trial))
        self.network_runs = self._networks.compare(self._stages, trial)

    def _without_source(self, reason: CannotRun, *, failed: bool) -> None:
        self._sampler, self.source_failed = None, failed
        if not self.source_run.ran:
            advice = (
                "give inputs that it takes, or expected outputs (--io)" if failed else "give expected outputs (--io)"
            )
            self.source_run = Run("source", False, f"{reason}; {advice} to check how it was read")
