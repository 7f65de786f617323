"""What all the functions that put a decoder behind a model share: their arguments, and the model that they give."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from pydantic import ValidationError

from ..._errors import Error
from ...schema import Builder, Dim, Model, Value
from ...schema.base import Frozen, with_sizes
from ..pipeline import after_reading

ArgumentsT = TypeVar("ArgumentsT", bound=Frozen)


def checked(arguments: type[ArgumentsT], given: Mapping[str, object], *models: str) -> ArgumentsT:
    """A function's arguments, from its locals. `models` names those that are models."""
    for name in models:
        if not isinstance(model := given[name], Model):
            raise Error(f"the {name} is a {type(model).__name__}; give a Model, from read")
        if model.state_count:
            raise Error(f"the {name} is stateful; give a model that takes and returns its state")
    try:
        return arguments.model_validate({name: given[name] for name in arguments.model_fields})
    except ValidationError as error:
        first = error.errors()[0]
        raise Error(f"{first['loc'][0]} is {given[str(first['loc'][0])]!r}: {first['msg']}") from None


def position_of(key: int | str, names: Sequence[str], numbered: int) -> int:
    if key not in (*names, *range(numbered)):
        raise Error(f"there is no {key!r}; give a position from 0 to {numbered - 1}, or one of {list(names)}")
    return names.index(key) if isinstance(key, str) else key


class Joined:
    """A new model that starts as `first` does, with its inputs."""

    def __init__(self, first: Model) -> None:
        self.first, self.builder = first, Builder()
        self._files: list[str] = []
        self.builder.sizes.examples.update(first.example_sizes)
        self.inputs = [self.builder.input(port.name, port.dtype, port.shape) for port in first.inputs]
        self.outputs = self.builder.inline(first.graph, self.inputs)
        self.include(first, {})

    def find(self, key: int | str) -> Value:
        """An output of the first model by its position or name, or an input by its name."""
        names = [output.name for output in self.first.outputs] + [port.name for port in self.first.inputs]
        return [*self.outputs, *self.inputs][position_of(key, names, len(self.outputs))]

    def include(self, part: Model, sizes: Mapping[str, Dim], role: str = "") -> None:
        """Keep what was recorded about a model whose graph is used with these sizes."""
        for note in part.notes:
            if role:  # its inputs may have the names of the first model's
                note = note.model_copy(update={"text": f"in the {role}: {note.text}"})
            if note not in self.builder.notes:
                self.builder.notes.append(note)
        for each in with_sizes(part.conditions, sizes):
            self.builder.sizes.require(each.left, each.relation, each.right, each.reason)
        self._files += part.source_files

    def finish(self, outputs: Sequence[tuple[str, Value]], decoder: str) -> Model:
        model = after_reading(self.builder.finish(outputs, source=f"{self.first.source}, with a {decoder}"))
        inherited = {"fixed_axes": (*self.first.fixed_axes, *model.fixed_axes), "source_files": tuple(self._files)}
        return model.model_copy(update=inherited)
