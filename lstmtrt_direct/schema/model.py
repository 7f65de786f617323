"""A whole model: its graph, how it is called, and what its reader has to say about it."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from .._errors import Error
from .._files import PathLike
from . import dims
from .base import DType, Frozen, TensorType, kind_of, size_names
from .graph import Graph, Port
from .sizes import Condition, Sizes

# The input through which a model that is padded to a bucket learns the real length.
LENGTH_INPUT = "lstmtrt_length"
ONE_STEP = "the example has only one step"  # in the reason for a fixed axis that code loops over
_MAX_SIZE_TEXT = 40


class Output(Frozen):
    name: str
    dtype: DType


class FixedAxis(Frozen):
    """An axis of an input that the source's code, rather than its declaration, holds at one size."""

    input: str
    axis: int
    reason: str


class Note(Frozen):
    """Something that the reader changed, assumed or left unused."""

    kind: Literal["changed", "assumed", "unused"]
    text: str


class _ListsPublicMembers(type(Frozen)):  # type: ignore[misc]
    """Keeps pydantic's members and the private fields out of `help(Model)` and of completions."""

    def __dir__(cls) -> list[str]:
        return ["open_axes", "save"]


class Model(Frozen, metaclass=_ListsPublicMembers):
    """A translated model, which needs no framework. `read` and the decoder functions make one.

    Pass it to `build_engine`, `simulate`, `reference` or `verify`, or keep it with `save`. Printing it shows its inputs
    and outputs. Its fields are not public.

    Examples:
        >>> model = lt.read("weights/sensor_bilstm.h5")
        >>> model.open_axes
        ('batch',)
        >>> model.save("sensor.safetensors")
        >>> lt.read("sensor.safetensors")
        <Model (sensors: float32[batch, 50, 3]) -> (state: float32[batch, 4])>
    """

    graph: Graph
    outputs: tuple[Output, ...] = Field(min_length=1)
    # The last so many inputs and outputs are state: batch-first, zero at first, and carried between calls.
    state_count: NonNegativeInt = 0
    conditions: tuple[Condition, ...] = ()
    fixed_axes: tuple[FixedAxis, ...] = ()
    example_sizes: dict[str, PositiveInt] = Field(default_factory=dict)
    source: str = ""  # framework and format, for people
    notes: tuple[Note, ...] = ()
    source_files: tuple[str, ...] = Field(default=(), exclude=True)  # never saved; never overwritten

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self.graph.inputs

    @property
    def open_axes(self) -> tuple[str, ...]:
        """The names of the dynamic axes, in order of appearance. They are the keys that `shapes` takes."""
        return tuple(dict.fromkeys(name for port in self.inputs for size in port.shape for name in dims.names(size)))

    def types(self) -> dict[int, TensorType]:
        return self.graph.infer(Sizes())

    def output_ports(self) -> tuple[Port, ...]:
        types = self.types()
        return tuple(
            Port(name=output.name, value=value, dtype=output.dtype, shape=types[value].shape)
            for output, value in zip(self.outputs, self.graph.outputs)
        )

    def all_conditions(self) -> tuple[Condition, ...]:
        """The reader's conditions on the dynamic axes, and those that the ops imply."""
        sizes = Sizes()
        sizes.conditions = {each.key: each for each in self.conditions}
        self.graph.infer(sizes)
        return tuple(sizes.conditions.values())

    def save(self, path: PathLike) -> None:
        """Write the portable file, which `read` opens with no framework installed.

        Args:
            path: The file to write, by convention a .safetensors file.

        Raises:
            Error: The file cannot be written, or the model was read from it.
        """
        from .portable import save

        save(self, path)

    @model_validator(mode="after")
    def _check(self) -> "Model":
        names = [port.name for port in self.inputs] + [output.name for output in self.outputs]
        if len(set(names)) != len(names) or not all(names):
            raise Error(f"inputs and outputs need distinct names; got {names}")
        for port in self.inputs:
            if not all(size >= 1 if isinstance(size, int) else size.name for size in port.shape):
                raise Error(
                    f"input {port.name!r} has shape {port.shape}; each axis must be a positive number or a name"
                )
        if unknown := size_names((self.graph, self.conditions)) - set(self.open_axes):
            raise Error(f"the sizes {sorted(unknown)} cannot be read off the inputs")
        types = self.types()
        if [types[value].kind for value in self.graph.outputs] != [kind_of(output.dtype) for output in self.outputs]:
            raise Error("the declared outputs do not match those of the graph")
        if self.state_count >= min(len(self.inputs), len(self.outputs)) and self.state_count:
            raise Error(f"a model with {self.state_count} state tensors needs more inputs and outputs than that")
        for index in range(-self.state_count, 0):
            port, new = self.inputs[index], types[self.graph.outputs[index]]
            if port.type != new:
                raise Error(f"the state {port.name!r} has shape {port.shape}, but its next value has {new.shape}")
        return self

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(described, ports)) for ports in (self.inputs, self.output_ports()))
        return f"<Model ({inputs}) -> ({outputs})>"

    __str__ = __repr__


def described(port: Port) -> str:
    """A size that has been through many layers is too long to read, and is shown as f(time)."""
    sizes = [
        str(size) if len(str(size)) <= _MAX_SIZE_TEXT else f"f({', '.join(sorted(dims.names(size)))})"
        for size in port.shape
    ]
    return f"{port.name}: {port.dtype}[{', '.join(sizes)}]"
