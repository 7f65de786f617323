"""A stream's state as users hold it: a tuple of batch-first NumPy arrays, in the order of the plan's state inputs."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._errors import Error
from ..schema import dims
from ..schema.base import NDArray
from ..schema.host_arrays import converted, to_numpy
from .signature import Signature, concrete_shape

State: TypeAlias = tuple[NDArray, ...]


def require_state(signature: Signature) -> None:
    if not signature.state_count:
        raise Error("the model carries no state between calls; build it with streaming=True")


def initial_state(signature: Signature) -> State:
    """The state before the first call: zeros, or no arrays while a dynamic axis leaves their shape open."""
    ports, sizes = signature.state_inputs, signature.fixed_sizes
    if not set(dims.names(*(size for port in ports for size in port.shape))) <= set(sizes):
        return ()
    return tuple(np.zeros(concrete_shape(port, sizes), port.dtype) for port in ports)


def checked_state(signature: Signature, given: Any) -> State:
    """Contiguous copies of what a user assigns to `state`. No arrays means the start of a sequence."""
    arrays = state_arrays(signature, given)
    if arrays:
        signature.read_sizes(signature.state_inputs, [array.shape for array in arrays], "state")
    return arrays


def state_arrays(signature: Signature, given: Any) -> State:
    """As `checked_state`, but with the shapes unchecked."""
    ports = signature.state_inputs
    names = [port.name for port in ports]
    if given is None or (isinstance(given, Mapping | Sequence) and not given):
        return ()
    require_state(signature)
    if isinstance(given, Mapping):
        given = _in_order(given, names)
    if not isinstance(given, tuple | list) or len(given) != len(ports):
        found = f"{len(given)} array(s)" if isinstance(given, tuple | list) else f"a {type(given).__name__}"
        raise Error(f"the state is {found}; give a tuple of {len(ports)}, as `state` returns it: {', '.join(names)}")
    labels = [f"state {name!r}" for name in names]
    return tuple(
        np.array(converted(to_numpy(each, label), port.dtype, label), order="C")
        for each, port, label in zip(given, ports, labels)
    )


def _in_order(given: Mapping[str, Any], names: Sequence[str]) -> list[Any]:
    for keys in (names, [f"arr_{index}" for index in range(len(names))]):  # the second are np.savez's
        if set(given) == set(keys):
            return [given[key] for key in keys]
    raise Error(f"the state has the arrays {list(given)}, but this model's are {list(names)}")
