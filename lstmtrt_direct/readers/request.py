"""What the caller of `read` asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from .._errors import Error
from ..schema.base import NDArray


class Facts(BaseModel):
    """What a kind of source does not record. Each reader declares its own facts in a subclass."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, arbitrary_types_allowed=True)


F = TypeVar("F", bound=Facts)


@dataclass(frozen=True)
class Request:
    examples: tuple[NDArray, ...] | None = None  # flat; only their shapes and types may reach the model
    given_examples: tuple[Any, ...] | None = None  # as the caller nested them, say (x, (h0, c0))
    inputs: tuple[str, ...] | None = None
    outputs: tuple[str, ...] | None = None
    stated: Mapping[str, Any] = field(default_factory=dict)

    def facts(self, kind: type[F], source: str) -> F:
        """Check the stated facts against those that `source` ("a Keras file") can take."""
        if unknown := sorted(set(self.stated) - set(kind.model_fields)):
            known = f"its facts are {', '.join(kind.model_fields)}" if kind.model_fields else "it takes no facts"
            raise Error(f"{', '.join(map(repr, unknown))} is not a fact of {source}; {known}")
        try:
            return kind.model_validate(self.stated)
        except ValidationError as error:
            first = error.errors()[0]
            raise Error(f"the fact {first['loc'][0]} is {first['input']!r}: {first['msg']}") from None

    def refuse_tensor_names(self, source: str) -> None:
        if self.inputs or self.outputs:
            raise Error(f"inputs and outputs name the tensors of a TensorFlow graph; leave them out for {source}")
