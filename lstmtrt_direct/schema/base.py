"""The base of every schema class, and the types that they share."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from .._errors import Error
from . import dims
from .dims import Dim, Shape, Symbolic

NDArray: TypeAlias = npt.NDArray[Any]
Kind: TypeAlias = Literal["float", "int", "bool"]
DType: TypeAlias = Literal["float32", "int32", "int64", "bool"]

STORED_TYPE: dict[Kind, DType] = {"float": "float32", "int": "int32", "bool": "bool"}
WIDEST_TYPE: dict[Kind, str] = {"float": "float64", "int": "int64", "bool": "bool"}


def kind_of(dtype: npt.DTypeLike) -> Kind:
    found = np.dtype(dtype)
    if found.kind == "f" or found.name == "bfloat16":
        return "float"
    if found.kind in "iu":
        return "int"
    if found.kind == "b":
        return "bool"
    raise Error(f"tensors of type {found} are not supported; use floats, integers or booleans")


def stored(value: npt.ArrayLike) -> NDArray:
    """An array in the type that the schema keeps: float32, int32 or bool."""
    array = np.asarray(value)
    kind = kind_of(array.dtype)
    if (
        kind == "int"
        and array.dtype != np.int32
        and array.size
        and max(int(array.max()), -int(array.min())) > 2**31 - 1
    ):
        raise Error(f"an integer constant spans {array.min()} to {array.max()}, which does not fit in 32 bits")
    with np.errstate(over="ignore"):
        return array.astype(STORED_TYPE[kind], copy=False)


def _load_array(value: Any, info: ValidationInfo) -> NDArray:
    if not isinstance(value, str):
        return stored(value)
    if value not in (info.context or {}):
        raise ValueError(f"tensor {value!r} is missing, or is named twice")
    return stored((info.context or {}).pop(value))  # once only, so that a model is no larger than its file


def _save_array(array: NDArray, info: SerializationInfo) -> Any:
    """With a context (a dict of tensors), move the array there and leave its key."""
    if info.context is None:
        return array.tolist()
    key = str(len(info.context))
    info.context[key] = array
    return key


Array: TypeAlias = Annotated[NDArray, PlainValidator(_load_array), PlainSerializer(_save_array)]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants", defer_build=True)


class TensorType(Frozen):
    kind: Kind
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    def shaped(self, *shape: Dim) -> "TensorType":
        return TensorType(kind=self.kind, shape=shape)


T = TypeVar("T")


def map_dims(item: T, change: Callable[[Symbolic], Dim]) -> T:
    """A copy of any schema object, with `change` applied to each symbolic size in it."""
    result: Any = item
    if isinstance(item, Symbolic):
        result = change(item)
    elif isinstance(item, tuple):
        parts = tuple(map_dims(part, change) for part in item)
        if any(new is not old for new, old in zip(parts, item)):
            result = parts
    elif isinstance(item, BaseModel):
        changed = {name: new for name, old in vars(item).items() if (new := map_dims(old, change)) is not old}
        if changed:
            result = item.model_copy(update=changed)
    return result  # type: ignore[no-any-return]


def with_sizes(item: T, sizes: Mapping[str, Dim]) -> T:
    return map_dims(item, lambda dim: dims.substitute(dim, sizes)) if sizes else item


def size_names(item: object) -> set[str]:
    """The names of all the sizes that a schema object depends on."""
    found: set[str] = set()

    def note(dim: Symbolic) -> Dim:
        found.update(dims.names(dim))
        return dim

    map_dims(item, note)
    return found


def arrays_in(item: object) -> Iterator[NDArray]:
    if isinstance(item, np.ndarray):
        yield item
    elif isinstance(item, tuple | BaseModel):
        for part in item if isinstance(item, tuple) else vars(item).values():
            yield from arrays_in(part)
