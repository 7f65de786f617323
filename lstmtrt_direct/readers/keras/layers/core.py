"""Dense layers, embeddings, masking, and the layers that act only in training."""

from collections.abc import Sequence
from typing import Any

from pydantic import PositiveInt

from ...._errors import Unsupported
from ....schema import Value, compose, ops
from ....schema.base import NDArray
from ..call import Call, Context, MaskedValue
from ..layer import Layer, Simple
from ..table import in_each_rank, translates
from .activations import LINEAR, Function


class Refused(Layer):
    """Stands in for a layer that has no translation, while the others are looked at. It may yet be cut off."""

    problems: list[str]

    def translate(self, call: Call) -> list[MaskedValue]:
        raise Unsupported("; ".join(self.problems))

    def weight_names(self) -> Sequence[str] | None:
        return () if self.saved.kind in ("Lambda", "TFOpLambda", "TensorFlowOpLayer", "InputLayer") else None

    def load(self, arrays: Sequence[NDArray]) -> None:
        pass


@translates("Core", "Dense")
class Dense(Simple):
    keeps_mask = True
    units: PositiveInt
    activation: Function = LINEAR
    use_bias: bool = True
    quantization_config: None = None

    def weight_names(self) -> Sequence[str]:
        return ("kernel", "bias") if self.use_bias else ("kernel",)

    def compute(self, x: Value, context: Context) -> Value:
        y = x @ self.weight("kernel", self.width(x, -1, "kernel", 0), self.units)
        return self.activation(y + self.weight("bias", self.units) if self.use_bias else y, context)


@translates("Core", "Embedding")
class Embedding(Layer):
    casts_input = False
    input_dim: PositiveInt
    output_dim: PositiveInt
    mask_zero: bool = False
    input_length: Any = None  # repeats the input's shape
    sparse: bool = False
    quantization_config: None = None

    def weight_names(self) -> Sequence[str]:
        return ("embeddings",)

    def translate(self, call: Call) -> list[MaskedValue]:
        ids = source = call.tensor.value
        while source.node and isinstance(source.node.op, ops.Cast | ops.Reshape | ops.Transpose | ops.Slice):
            source = source.inputs[0]
        call.context.token_ids.add(source)
        if ids.inputs == (source,) and ids.node and isinstance(ids.node.op, ops.Cast):
            ids = source if source.kind == "int" else ids
        table = ids.builder.constant(self.weight("embeddings", self.input_dim, self.output_dim))
        return [MaskedValue(table.take(ids), ~ids.equal(0) if self.mask_zero else None)]


@translates("Core", "Masking")
class Masking(Layer):
    mask_value: float = 0.0

    def translate(self, call: Call) -> list[MaskedValue]:
        x = call.tensor.value.cast("float")
        is_real = (~x.equal(self.mask_value)).reduce("max", [-1], keep=True)
        return [MaskedValue(compose.where(is_real, x, 0.0) if self.mask_value else x, is_real.squeeze(-1))]


@translates(
    "No effect at inference",
    *("Dropout", *in_each_rank("SpatialDropout{}D"), "AlphaDropout", "GaussianDropout", "GaussianNoise"),
    *("ActivityRegularization", "AddLoss", "AddMetric"),
)
class TrainingOnly(Simple):
    keeps_mask = True
    data_format: Any = None
    l1: Any = None
    l2: Any = None
    unconditional: Any = None
    aggregation: Any = None
    metric_name: Any = None

    def compute(self, x: Value, context: Context) -> Value:
        return x


@translates("No effect at inference", "Identity")
class Identity(Layer):
    def translate(self, call: Call) -> list[MaskedValue]:
        return call.tensors if call.context.version.major == 3 else [MaskedValue(x.value) for x in call.tensors]
