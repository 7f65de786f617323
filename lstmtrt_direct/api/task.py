"""One model and everything that is said about it, by flags or in a manifest."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field, ValidationError, field_validator

from .._errors import Error
from .._limits import check_tensor_size
from ..build.options import BuildOptions
from ..readers.formats import split_factory
from ..schema.base import NDArray

_EXAMPLE = re.compile(r"(?:(float32|int32|int64|bool):)?((?:[1-9][0-9]{0,17}x){0,7}[1-9][0-9]{0,17})?")
_ARGUMENTS = ("source", "example_inputs", "expected", "engine")  # of the functions that are given the facts


class Task(BuildOptions):
    source: str
    facts: dict[str, Any] = Field(default_factory=dict)
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    io: str | None = None
    examples: tuple[str, ...] = ()
    layers: str | None = None  # a Python file that registers translations, for a migration
    verify: bool = True
    check: bool = True

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Task":
        if unknown := [name for name in settings if name not in cls.model_fields]:
            raise Error(
                f"{unknown[0]!r} is not a setting; they are {', '.join(sorted(cls.model_fields))}. "
                "A fact goes under facts"
            )
        try:
            task = cls.model_validate(settings)
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0])
            found = f"{settings[name]!r}: {first['msg']}" if name in settings else "missing"
            raise Error(f"{name} is {found}") from None
        if not task.source:
            raise Error("source is empty; give a model's path")
        if misplaced := [name for name in task.facts if name in (*cls.model_fields, *_ARGUMENTS)]:
            raise Error(f"{misplaced[0]} is not a fact; give it by its own flag or setting")
        if task.io and task.examples:
            raise Error("both an io file and example shapes are given; leave out the shapes, since the file has them")
        for example in task.examples:
            _shape_and_type(example)
        return task

    @field_validator("inputs", "outputs", "examples", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    @property
    def is_script(self) -> bool:
        return split_factory(self.source) is not None

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of `build_engine` that were given."""
        return {name: getattr(self, name) for name in BuildOptions.model_fields if name in self.model_fields_set}

    @property
    def for_reader(self) -> dict[str, Any]:
        return {"inputs": self.inputs, "outputs": self.outputs, **self.facts}

    def refuse_settings(self, what: str, *allowed: str) -> None:
        """For a source that is past being read and built, on which a setting would silently do nothing."""
        if given := sorted(set(self.model_dump(exclude_defaults=True)) - {"source", *allowed}):
            raise Error(f"{self.source} is {what}, so {', '.join(given)} can no longer be set; give the model instead")

    def placeholders(self) -> tuple[NDArray, ...]:
        """An array of ones for each example shape."""
        return tuple(np.ones(*_shape_and_type(example)) for example in self.examples)


def _shape_and_type(example: str) -> tuple[list[int], str]:
    match = _EXAMPLE.fullmatch(example.lower())
    if not match or not example:
        raise Error(
            f"the example {example!r} is not understood; give a shape such as 1x20x8, "
            "with int32:, int64: or bool: in front if it is not float32"
        )
    shape = [int(size) for size in match[2].split("x")] if match[2] else []
    check_tensor_size("an example", shape)
    return shape, match[1] or "float32"
