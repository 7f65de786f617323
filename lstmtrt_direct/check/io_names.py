"""Which arrays of an IO.npz are inputs and which are outputs, when they are not called in_0 and out_0."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, TypeAlias

from .._errors import Error
from ..runtime.signature import Signature
from ..schema import Port
from ..schema.base import NDArray

Arrays: TypeAlias = Mapping[str, NDArray]
Sides: TypeAlias = tuple[list[str], list[str]]  # the keys of the inputs and of the outputs, in the model's order
# The model's signature for these example inputs, or for none. It raises Error if the model cannot be read so.
SignatureFor: TypeAlias = Callable[[Any], Signature]

HOW = "write it with np.savez(path, in_0=x, out_0=y)"
_USUAL_INPUT = re.compile(r"arr_0|(\w+_)?(x|inputs?)(_\w+)?", re.IGNORECASE)


def sides_for(signature_for: SignatureFor, parameters: Sequence[str], arrays: Arrays) -> Sides:
    """`parameters` are those of a program's forward, which has to be given its inputs before it can be read."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the reading that counts gives them
        if set(arrays) == {f"arr_{index}" for index in range(len(arrays))}:
            return _by_position(signature_for, bool(parameters), arrays)
        if not parameters:
            return _by_name(signature_for(None), arrays)
        given = _arguments(parameters, arrays)
        return given, _outputs(signature_for(tuple(arrays[key] for key in given)), arrays, given)


def _arguments(parameters: Sequence[str], arrays: Arrays) -> list[str]:
    """The keys of the first few parameters, since the rest may be optional."""
    found = [_keys_for(name, f"in_{index}", arrays) for index, name in enumerate(parameters)]
    given = [keys[0] for keys in takewhile(lambda keys: len(keys) == 1, found)]
    if not any(found) and (lone := _lone_input(arrays)):
        return lone
    if not given or any(found[len(given) :]):
        raise Error(f"it holds {_listed(arrays)}, but forward takes {list(parameters)}; use those names, or {HOW}")
    return given


def _by_position(signature_for: SignatureFor, needs_examples: bool, arrays: Arrays) -> Sides:
    """np.savez(path, x, y): the inputs, and then all the outputs or none."""
    keys = [f"arr_{index}" for index in range(len(arrays))]
    declared = None if needs_examples else signature_for(None)
    readings = []
    for count in range(1, len(keys) + 1):
        inputs = [arrays[key] for key in keys[:count]]
        with suppress(Error):
            signature = declared or signature_for(tuple(inputs))
            signature.check_count(inputs)
            chunked = signature.in_chunks(inputs)
            signature.sizes([x.shape[chunked:] for x in inputs])
            ranks = [arrays[key].ndim - chunked for key in keys[count:]]
            if not ranks or ranks == [len(port.shape) for port in signature.user_outputs]:
                readings.append((keys[:count], keys[count:]))
    if len(readings) == 1:
        return readings[0]
    shapes = ", ".join(str(arrays[key].shape) for key in keys[:10])
    problem = "fit the model in several ways" if readings else "are not the model's inputs and then its outputs"
    raise Error(f"its unnamed arrays, of shapes {shapes}, {problem}{f' ({declared})' if declared else ''}; {HOW}")


def _by_name(signature: Signature, arrays: Arrays) -> Sides:
    inputs = _matched(signature.user_inputs, "in", arrays)
    if not inputs and len(signature.user_inputs) == 1:
        inputs = [key for key in _lone_input(arrays) if key not in _matched(signature.user_outputs, "out", arrays)]
    if len(inputs) != len(signature.user_inputs):
        raise _mismatch(signature, arrays)
    return inputs, _outputs(signature, arrays, inputs)


def _lone_input(arrays: Arrays) -> list[str]:
    """The only array, or the only one that is called as inputs usually are."""
    keys = [key for key in arrays if len(arrays) == 1 or _USUAL_INPUT.fullmatch(key)]
    return keys if len(keys) == 1 else []


def _outputs(signature: Signature, arrays: Arrays, inputs: Sequence[str]) -> list[str]:
    """All or none. One array beside the inputs of a model with one output is that output, whatever it is called."""
    rest = {key: array for key, array in arrays.items() if key not in inputs}
    ports = signature.user_outputs
    outputs = _matched(ports, "out", rest)
    if len(rest) == len(ports) == 1 and not outputs and _fits(ports[0], next(iter(rest.values()))):
        return list(rest)
    if rest and not len(rest) == len(outputs) == len(ports):
        raise _mismatch(signature, arrays)
    return outputs


def _matched(ports: Sequence[Port], side: str, arrays: Arrays) -> list[str]:
    found = [_keys_for(port.name, f"{side}_{index}", arrays) for index, port in enumerate(ports)]
    return list(dict.fromkeys(keys[0] for keys in found if len(keys) == 1))


def _keys_for(name: str, numbered: str, arrays: Arrays) -> list[str]:
    """A tensor's ":0" may be left out, and what a keyword cannot hold may be written as an underscore."""
    bare = name.removesuffix(":0")
    return [key for key in arrays if key in (name, bare, re.sub(r"\W", "_", bare), numbered)]


def _fits(port: Port, array: NDArray) -> bool:
    sizes = zip(port.shape, array.shape)
    return array.ndim == len(port.shape) and all(not isinstance(size, int) or size == found for size, found in sizes)


def _mismatch(signature: Signature, arrays: Arrays) -> Error:
    inputs, outputs = ([port.name for port in ports] for ports in (signature.user_inputs, signature.user_outputs))
    return Error(
        f"it holds {_listed(arrays)}, but the model's inputs are {inputs} and its outputs {outputs}; "
        f"use those names, with all of the outputs or none, or {HOW}"
    )


def _listed(arrays: Arrays) -> list[str]:
    return sorted(arrays)[:10]
