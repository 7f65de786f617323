"""The options of a build, which `simulate` and `verify` take too."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from pydantic import ValidationError, field_validator

from .._errors import Error
from ..emit.options import EmitOptions
from ..schema.base import Frozen
from ..system.backend import BackendName, Precision
from ..system.gpu_names import compute_capabilities

Strategy: TypeAlias = Literal["auto", "persistent", "loop", "rnn_v2"]


class BuildOptions(Frozen):
    """See `build_engine`."""

    shapes: dict[str, Any] | None = None
    precision: Precision = "fp32"
    strategy: Strategy = "auto"
    streaming: bool = False
    state: tuple[str | int, ...] | dict[str | int, str | int] = ()
    time_axis: int | None = None
    buckets: bool | tuple[int, ...] | None = None
    early_exit: bool = False
    backend: BackendName | None = None
    any_gpu: bool = False
    gpus: tuple[str, ...] = ()  # compute capabilities, in rising order

    @field_validator("state", mode="before")
    @classmethod
    def _one_or_several_names(cls, given: Any) -> Any:
        return (given,) if isinstance(given, str) else () if given is None else given

    @field_validator("gpus", mode="before")
    @classmethod
    def _as_capabilities(cls, given: Any) -> tuple[str, ...]:
        entries = given if isinstance(given, list | tuple | set) else [] if given is None else [given]
        names = [name for entry in entries for name in str(entry).split(",")]
        return tuple(sorted({each for name in names for each in compute_capabilities(name)}, key=float))

    def for_emitter(self) -> EmitOptions:
        # Within a network, the loop has been faster than RNNv2 wherever both were measured.
        strategy = "rnn_v2" if self.strategy == "rnn_v2" else "loop"
        return EmitOptions(precision=self.precision, strategy=strategy, early_exit=self.early_exit)


def split_options(arguments: Mapping[str, Any]) -> tuple[BuildOptions, dict[str, Any]]:
    """The build's options, and the arguments that are left for `read`."""
    ours = {name: value for name, value in arguments.items() if name in BuildOptions.model_fields}
    try:
        options = BuildOptions.model_validate(ours)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        raise Error(f"{name} is {ours[name]!r}: {first['msg']}") from None
    return options, {name: value for name, value in arguments.items() if name not in ours}
