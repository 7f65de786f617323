"""How a model is called, and the checks that every runner makes on its inputs."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from pydantic import Field

from .._errors import Error
from ..schema import Model, Port, dims
from ..schema.base import Frozen, NDArray
from ..schema.host_arrays import converted, to_numpy
from ..schema.input_limits import InputLimit, input_limits
from ..schema.sizes import Condition

Range: TypeAlias = tuple[int, int, int]  # least, most usual, greatest


class Signature(Frozen):
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    state_count: int = 0  # the last so many inputs and outputs
    ranges: dict[str, Range] = Field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()
    limits: tuple[InputLimit, ...] = ()

    @classmethod
    def of(cls, model: Model, ranges: Mapping[str, Range] | None = None) -> "Signature":
        return cls(
            inputs=model.inputs,
            outputs=model.output_ports(),
            state_count=model.state_count,
            ranges=dict(ranges or {}),
            conditions=model.all_conditions(),
            limits=input_limits(model),
        )

    @property
    def user_inputs(self) -> tuple[Port, ...]:
        return self.inputs[: len(self.inputs) - self.state_count]

    @property
    def user_outputs(self) -> tuple[Port, ...]:
        return self.outputs[: len(self.outputs) - self.state_count]

    @property
    def state_inputs(self) -> tuple[Port, ...]:
        return self.inputs[len(self.inputs) - self.state_count :]

    @property
    def fixed_sizes(self) -> dict[str, int]:
        """The dynamic axes that the build holds at one size."""
        return {axis: low for axis, (low, _, high) in self.ranges.items() if low == high}

    def in_chunks(self, inputs: Sequence[NDArray]) -> bool:
        """Whether each input has a further first axis, which counts the calls of a stateful model."""
        return all(x.ndim == len(port.shape) + 1 and len(x) for x, port in zip(inputs, self.user_inputs))

    def check_count(self, inputs: Sequence[object]) -> None:
        if len(inputs) != len(self.user_inputs):
            wanted = ", ".join(f"{port.name} {self._describe(port)}" for port in self.user_inputs)
            raise Error(f"got {len(inputs)} input(s); pass {len(self.user_inputs)} as separate arguments: {wanted}")

    def sizes(self, shapes: Sequence[Sequence[int]]) -> dict[str, int]:
        """Read the dynamic axes off the shapes of the user's inputs, and check them."""
        sizes = self.read_sizes(self.user_inputs, shapes, "input")
        for condition in self.conditions:
            if condition.holds(sizes) is False:
                raise Error(f"the inputs have sizes {sizes}, but the model needs {condition}")
        return sizes

    def read_sizes(self, ports: Sequence[Port], shapes: Sequence[Sequence[int]], role: str) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for port, shape in zip(ports, shapes):
            wrong = f"{role} {port.name!r} has shape {tuple(shape)}; expected {self._describe(port)}"
            if len(shape) != len(port.shape):
                raise Error(wrong)
            for wanted, found in zip(port.shape, shape):
                name = str(wanted)
                low, _, high = (wanted,) * 3 if isinstance(wanted, int) else self.ranges.get(name, (1, 1, 2**31))
                if not low <= found <= high:
                    hint = "; build with shapes=... for other sizes" if self.ranges and found else ""
                    raise Error(wrong + hint)
                if not isinstance(wanted, int) and sizes.setdefault(name, found) != found:
                    raise Error(f"{wrong}, and an earlier axis has {name} = {sizes[name]}")
        return sizes

    def host_inputs(self, inputs: Sequence[Any]) -> tuple[list[NDArray], dict[str, int]]:
        """The user's inputs as checked arrays of the right types, and the sizes of the dynamic axes."""
        self.check_count(inputs)
        arrays = [self.host_input(port, given) for port, given in zip(self.user_inputs, inputs)]
        sizes = self.sizes([array.shape for array in arrays])
        for port, array in zip(self.user_inputs, arrays):
            self.check_values(port, array, sizes)
        return arrays, sizes

    def host_input(self, port: Port, given: Any) -> NDArray:
        what = f"input {port.name!r}"
        return converted(to_numpy(given, what), port.dtype, what)

    def check_values(self, port: Port, array: NDArray, sizes: Mapping[str, int]) -> None:
        for limit in self.limits:
            if limit.input == port.name:
                highest = dims.fixed(dims.substitute(limit.highest, sizes))
                for value in (array.min(), array.max()):
                    if not 0 <= np.trunc(value) <= highest:
                        raise Error(f"input {port.name!r} holds {value}, but {limit.meaning} must lie in 0..{highest}")

    def __str__(self) -> str:
        inputs = ", ".join(f"{port.name}: {port.dtype} {self._describe(port)}" for port in self.user_inputs)
        return f"{inputs} -> {', '.join(port.name for port in self.user_outputs)}"

    def _describe(self, port: Port) -> str:
        def axis(size: dims.Dim) -> str:
            low, _, high = self.ranges.get(str(size), (0, 0, 0))
            return str(size) if not high else f"{size}={low}" if low == high else f"{size}={low}..{high}"

        return f"({', '.join(map(axis, port.shape))})"


def concrete_shape(port: Port, sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(dims.fixed(dims.substitute(size, sizes)) for size in port.shape)
