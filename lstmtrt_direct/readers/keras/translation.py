"""A tree of Layers with their weights -> Model."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..._errors import Error
from ...schema import Builder, Model, Value
from ..request import Request
from . import layers
from .call import Context, MaskedValue
from .inputs import Input, declared_inputs
from .version import LATEST, Version

Axes = frozenset[tuple[int, int]]  # each is the position of an input, and one of its axes


def translate(
    network: layers.Network,
    version: Version,
    request: Request,
    source: str,
    *,
    targets: int | None = None,
    repeats: int | None = None,
) -> Model:
    """`targets` is the position of the input through which a decoder is to be given one token at a time.

    A RepeatVector with `repeats` steps then has as many as that input.
    """
    inputs = declared_inputs(network, version, request, targets)
    decoded = targets if request.stated.get("start_token") not in (0, "0") else None
    repeated = {} if targets is None or repeats is None else {repeats: targets}
    translation, model, token_inputs = _Translation(
        network, version, source, inputs, decoded, repeated
    ).as_open_as_possible()
    # Keras takes token ids as floats unless told otherwise. Only a first pass shows which inputs hold them.
    as_integers = [index for index in token_inputs if inputs[index].integer_type and inputs[index].dtype == "float32"]
    return translation.build(as_integers)[0] if as_integers else model


@dataclass(frozen=True)
class _Translation:
    network: layers.Network
    version: Version
    source: str
    inputs: Sequence[Input]
    decoded: int | None  # the input of a decoder's targets, unless their first may be masked
    repeated: Mapping[int, int]  # by the steps of a RepeatVector, the input whose length it takes instead
    held: Axes = frozenset()  # at their example's size
    why_held: str = ""

    def as_open_as_possible(self) -> tuple["_Translation", Model, list[int]]:
        """A size that only an example gives is left dynamic, unless the model then fails."""
        doubtful = frozenset((index, axis) for index, each in enumerate(self.inputs) for axis in each.doubtful)
        try:
            return self, *self.build()
        except Error as error:
            if not doubtful:
                raise
            fixed = replace(self, held=doubtful, why_held=f"with this axis dynamic, {error}")
        fallback = fixed, *fixed.build()
        for held in self._fewer(doubtful):
            attempt = replace(fixed, held=held)
            try:
                return attempt, *attempt.build()
            except Error:
                continue
        return fallback

    def _fewer(self, doubtful: Axes) -> Iterator[Axes]:
        """What may be enough to hold, the least first."""
        batch = frozenset(each for each in doubtful if each[1] == 0)
        widths = frozenset((index, 1) for index, each in enumerate(self.inputs) if each.may_be_features) & doubtful
        others = doubtful - batch - widths
        all_but_one = [widths | {each for each in others if each[1] != axis} for axis in sorted({a for _, a in others})]
        choices = dict.fromkeys([widths, *all_but_one, batch | widths, others | widths])
        return (held for held in choices if held and held != doubtful)

    def build(self, as_integers: Collection[int] = ()) -> tuple[Model, list[int]]:
        """The model, and the positions of the inputs that hold token ids."""
        builder, network, version = Builder(), self.network, self.version
        context = Context(builder, version)
        if version.is_untested:
            context.warn(
                f"{version} is newer than Keras {LATEST[3]}, the last that was tested, and is assumed to compute the "
                "same. Releases have differed in how masks travel, so compare the outputs with lt.verify"
            )
        ports: list[Value] = []
        for index, each in enumerate(self.inputs):
            ports.append(each.declare(builder, as_integer=index in as_integers))
        context.decoded_time = None if self.decoded is None else ports[self.decoded].shape[1]
        context.repeats = {steps: ports[index].shape[1] for steps, index in self.repeated.items()}
        for index, axis in sorted(self.held):
            builder.sizes.fix(ports[index].shape[axis], self.why_held)
        tensors = [
            MaskedValue(x.cast("float") if each.dtype == "float32" else x) for each, x in zip(self.inputs, ports)
        ]
        outputs = network.named_outputs(network.run(context, tensors))
        for policy in sorted(
            {each.saved.dtype for each in network.walk() if "float" in each.saved.dtype} - {"float32"}
        ):
            builder.note(
                "changed", f"layers of dtype {policy} are read as float32; the engine's precision is set at build"
            )
        model = builder.finish(outputs, source=f"{version} {self.source}", states=context.states)
        return model, [index for index, value in enumerate(ports) if value in context.token_ids]
