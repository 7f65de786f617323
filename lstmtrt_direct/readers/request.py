"""What the caller of `read` asked for."""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, ValidatorFunctionWrapHandler, field_validator

from .._errors import Error
from ..schema.base import NDArray


class Facts(BaseModel):
    """What a kind of source does not record. Each reader declares its own facts in a subclass."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, arbitrary_types_allowed=True)

    @field_validator("*", mode="wrap")
    @classmethod
    def _as_text_or_value(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError:
            if not isinstance(value, str):
                raise
            return validate(typed_value(value))


def typed_value(text: str) -> Any:
    """What text spells in JSON or as a Python literal, or else the text itself."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return parse(text)
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)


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
            raise Error(f"inputs and outputs cut a TensorFlow graph or a Keras model; leave them out for {source}")
