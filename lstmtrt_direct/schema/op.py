"""What every op provides."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from .._errors import Error
from .base import Frozen, Kind, NDArray, TensorType
from .dims import Dim
from .sizes import Sizes

if TYPE_CHECKING:
    from .graph import Graph

T = TypeVar("T")

OPS: dict[str, type["Op"]] = {}


class Op(Frozen):
    """An operation. Its class name is its name in the portable file."""

    abstract: ClassVar[bool] = True
    # The field that holds the graph of one step, in an op that runs one. The last inputs of that graph are the
    # node's last inputs, unchanged, so a pass can hand it a further value by appending to both.
    subgraph_field: ClassVar[str | None] = None
    gives_zeros: ClassVar[bool] = False  # in an op that stands for zeros without being a constant

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not vars(cls).get("abstract") and OPS.setdefault(cls.__name__, cls) is not cls:
            raise TypeError(f"two ops are named {cls.__name__}")

    def output_types(self, sizes: Sizes, inputs: Sequence[TensorType]) -> tuple[TensorType, ...]:
        """Check the inputs, and give the types of the outputs."""
        raise NotImplementedError

    @property
    def subgraph(self) -> "Graph | None":
        return getattr(self, self.subgraph_field) if self.subgraph_field else None

    @property
    def is_loop(self) -> bool:
        return self.subgraph is not None

    def with_subgraph(self, graph: "Graph") -> "Op":
        assert self.subgraph_field
        return self.model_copy(update={self.subgraph_field: graph})

    def sequences(self, inputs: Sequence[T]) -> tuple[T, ...]:
        """The time-major inputs, if the op runs over any."""
        return ()

    def time_size(self, inputs: Sequence[TensorType]) -> Dim | None:
        """The number of steps, if the op runs over time."""
        return next((sequence.shape[0] for sequence in self.sequences(inputs)), None)

    def time_axes(self, outputs: Sequence[T]) -> dict[T, int]:
        """The outputs that have an entry for each of the op's own steps, and along which axis."""
        return {}

    def batch_size(self, inputs: Sequence[TensorType]) -> Dim | None:
        """The size that the op takes for the batch, if it has such a notion."""
        return None


class PlainOp(Op):
    """An op with one output, defined by a line or two of NumPy."""

    abstract: ClassVar[bool] = True
    arity: ClassVar[int | None] = 1

    def output_types(self, sizes: Sizes, inputs: Sequence[TensorType]) -> tuple[TensorType, ...]:
        if len(inputs) != (max(len(inputs), 1) if self.arity is None else self.arity):
            raise Error(f"{type(self).__name__} takes {self.arity or 'some'} inputs, not {len(inputs)}")
        return (self.infer(sizes, inputs),)

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        raise NotImplementedError

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        """The value, once every symbolic size in the op has been replaced by a number."""
        raise NotImplementedError

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        """The output axis whose entry i depends on entry i alone of this input's `axis`, whatever i is.

        None if the op looks along that axis, moves its entries or treats them differently.
        """
        return None


def expect_kind(tensor: TensorType, *kinds: Kind) -> None:
    if tensor.kind not in kinds:
        raise Error(f"got a {tensor.kind} tensor where {' or '.join(kinds)} is needed")


def expect_axes(tensor: TensorType, *axes: int) -> None:
    if len(set(axes)) != len(axes) or not all(0 <= axis < tensor.rank for axis in axes):
        raise Error(f"axes {axes} do not fit a tensor of shape {tensor.shape}")


def expect_type(sizes: Sizes, found: TensorType, wanted: TensorType, what: str) -> None:
    if found.kind != wanted.kind or found.rank != wanted.rank:
        raise Error(f"{what} is {found.kind} of shape {found.shape}; expected {wanted.kind} of shape {wanted.shape}")
    for have, want in zip(found.shape, wanted.shape):
        sizes.same(want, have, f"the shape of {what}, {found.shape}, and the expected {wanted.shape}")
