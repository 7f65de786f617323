"""The types of the arguments that several public functions share."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from typing_extensions import TypedDict

from .._files import PathLike
from ..build.options import BuildOptions

Names: TypeAlias = Sequence[str] | str
Shapes: TypeAlias = Mapping[str, int | Sequence[int] | Sequence[Sequence[int]]]
StateNames: TypeAlias = str | Sequence[str | int] | Mapping[Any, str | int]
Gpus: TypeAlias = str | float | Sequence[str | float]
Nonlinearity: TypeAlias = Literal["tanh", "relu", "sigmoid", "softsign", "softplus", "linear"]


class Facts(TypedDict, total=False):
    """The keyword arguments that state what a source does not record. `read` describes each of them.

    `build_engine`, `simulate` and `verify` take the same keywords and pass them on to `read`.

    Examples:
        >>> facts: lt.Facts = {"submodule": "rnn", "batch_first": False}
        >>> engine = lt.build_engine("weights/ocr_crnn.pt", **facts)
    """

    architecture: PathLike | Mapping[str, Any]
    keras_version: str
    layers: Mapping[str, Any]
    constants: Mapping[str, Any]
    submodule: str
    batch_first: bool
    nonlinearity: Nonlinearity
    signature: str
    feeds: Mapping[str, Any]
    dropout: bool
    moving_averages: bool
    stateful: bool
    zero_state: bool
    forget_bias: float
    cell_clip: float | None
    proj_clip: float | None
    time_major: bool
    scope: str
    cell: Literal["lstm", "gru", "rnn"]
    start_token: int
    end_token: int
    max_length: int
    beam_width: int
    length_penalty: float
    bucket: int


class _Unstated:
    def __repr__(self) -> str:
        return "UNSTATED"


# The default of a fact for which None is a statement: that the cell has no clip.
UNSTATED: Any = _Unstated()


def stated_facts(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The facts that a call of `read` gave, out of all its arguments."""
    return {
        name: arguments[name]
        for name in Facts.__annotations__
        if arguments[name] is not (UNSTATED if name in ("cell_clip", "proj_clip") else None)
    }


def keywords(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The build options, and the keywords for `read`, out of all the arguments of a public function."""
    names = (*BuildOptions.model_fields, "inputs", "outputs", "check")
    return {name: arguments[name] for name in names if arguments.get(name) is not None} | dict(arguments["facts"])
