"""Bidirectional and TimeDistributed."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from pydantic import model_validator

from ...._errors import Error, Unsupported
from ....schema import Value, compose
from ..call import Call, Context, MaskedValue
from ..custom import CustomLayer
from ..layer import Child, Layer
from ..table import translates
from .core import Dense, Refused, TrainingOnly
from .recurrent import Recurrence, split_inputs

_MERGES: dict[str | None, Callable[[Value, Value], list[Value]]] = {
    "concat": lambda forward, backward: [compose.concat([forward, backward], -1)],
    "sum": lambda forward, backward: [forward + backward],
    "mul": lambda forward, backward: [forward * backward],
    "ave": lambda forward, backward: [(forward + backward) * 0.5],
    None: lambda forward, backward: [forward, backward],
}


class Wrapper(Layer):
    layer: Child

    def input_layer(self) -> Layer | None:
        return super().input_layer() or (self.layer.input_layer() if isinstance(self.layer, Recurrence) else None)


@translates("Recurrent", "Bidirectional")
class Bidirectional(Wrapper):
    arguments = ("initial_state",)
    backward_layer: Child
    merge_mode: Literal["concat", "sum", "mul", "ave", None] = "concat"
    num_constants: Literal[0, None] = None

    @model_validator(mode="before")
    @classmethod
    def _mirror_forward_layer(cls, settings: dict[str, Any]) -> dict[str, Any]:
        match settings:
            case {"layer": {"config": dict(config)} as layer} if not settings.get("backward_layer"):
                mirrored = {**config, "go_backwards": not config.get("go_backwards")}
                return {**settings, "backward_layer": {**layer, "config": mirrored}}
        return settings

    @model_validator(mode="after")
    def _check_layers(self) -> "Bidirectional":
        for layer in (self.layer, self.backward_layer):
            if not isinstance(layer, Recurrence | Refused):
                raise Unsupported(f"it wraps a {layer.saved.kind}, which is not a recurrent layer of Keras")
        return self

    def parts(self) -> Mapping[str, Layer]:
        return {"forward_layer": self.layer, "backward_layer": self.backward_layer}

    def translate(self, call: Call) -> list[MaskedValue]:
        context = call.context
        forward, backward = self._layers(context)
        x, initial = split_inputs(call)
        half, version = len(initial) // 2, context.version
        zero_output = forward.return_sequences and not version.is_standalone and version.number >= (2, 2, 4)
        outputs, states = [], []
        for layer, start, direction in ((forward, initial[:half], "forward"), (backward, initial[half:], "backward")):
            with context.inside(direction):
                run = layer.run(context, x, start, zero_output)
            # Each layer gives its steps in the order of its run, and Keras then flips the second layer's.
            flipped = layer.return_sequences and layer.go_backwards != (layer is backward)
            outputs.append(run.output.flip(0) if flipped else run.output)
            states += run.states
        return forward.results(call, _MERGES[self.merge_mode](*outputs), states)

    def _layers(self, context: Context) -> tuple[Recurrence, Recurrence]:
        """The two layers, as the saving version runs them."""
        forward, backward, version = self.layer, self.backward_layer, context.version
        assert isinstance(forward, Recurrence) and isinstance(backward, Recurrence)
        if (forward.return_sequences, forward.time_major) != (backward.return_sequences, backward.time_major):
            raise Error("its two layers differ in return_sequences or time_major")
        if version.is_tf_keras and version.number < (2, 4) and (forward.stateful or forward.time_major):
            raise Unsupported(
                f"the TensorFlow releases that call themselves {version.text} disagree on stateful and time_major "
                "here; state keras_version='2.4' for the behaviour of later ones"
            )
        if forward.stateful and version.is_standalone and version.number >= (2, 1, 4):
            place = "/".join(context.path)
            context.builder.note("changed", f"{place} carries no state, since predict in {version} does not either")
            return forward.model_copy(update={"stateful": False}), backward.model_copy(update={"stateful": False})
        return forward, backward


@translates("Recurrent", "TimeDistributed")
class TimeDistributed(Wrapper):
    def parts(self) -> Mapping[str, Layer]:
        return {"layer": self.layer}

    def translate(self, call: Call) -> list[MaskedValue]:
        context, inputs = call.context, call.tensors
        x = inputs[0]
        if any(each.value.rank < 3 for each in inputs):
            raise Error(f"the layer needs inputs with at least 3 axes, but is given one of shape {x.value.shape}")
        if any(isinstance(layer, Recurrence) and layer.stateful for layer in self.walk()):
            raise Unsupported("it wraps a stateful layer")
        if isinstance(self.layer, CustomLayer) and x.mask is not None and context.version.is_tf_keras:
            raise Unsupported("tf.keras gives a custom layer's masked steps no fixed value; remove the mask or wrapper")
        if _acts_on_each_step(self.layer):
            outputs = self.layer.translate(Call(context, [MaskedValue(x.value, x.mask)], {}))
        else:
            outputs = self._on_folded_steps(context, inputs)
        return [MaskedValue(y.value, self._mask(context, x, y)) for y in outputs]

    def _on_folded_steps(self, context: Context, inputs: list[MaskedValue]) -> list[MaskedValue]:
        batch, time = inputs[0].value.shape[:2]

        def fold(x: Value) -> Value:
            return x.reshape(batch * time, *x.shape[2:])

        def unfold(y: Value) -> Value:
            return y.reshape(batch, time, *y.shape[1:])

        opaque = self._hides_masks(context, inputs[0])
        folded = [MaskedValue(fold(x.value), None if x.mask is None or opaque else fold(x.mask)) for x in inputs]
        outputs = self.layer.translate(Call(context, [folded], {}))
        return [MaskedValue(unfold(y.value), None if y.mask is None else unfold(y.mask)) for y in outputs]

    def _hides_masks(self, context: Context, x: MaskedValue) -> bool:
        """Whether masks pass around the wrapped layer rather than through it."""
        version = context.version
        return version.is_standalone and (version.number < (2, 2) or isinstance(x.value.shape[0], int))

    def _mask(self, context: Context, x: MaskedValue, y: MaskedValue) -> Value | None:
        if context.version.major == 3:
            return None if x.mask is None or context.since(3, 16) else x.mask
        if self._hides_masks(context, x):
            return x.mask
        if y.mask is not None or x.mask is None:
            return y.mask
        return x.mask.reduce("max", range(2, x.mask.rank))


def _acts_on_each_step(layer: Layer) -> bool:
    """Such a layer needs no folding of time into the batch. An activation that is a layer may have an axis."""
    if isinstance(layer, Dense):
        return not isinstance(layer.activation.definition, Layer)
    return isinstance(layer, TrainingOnly)
