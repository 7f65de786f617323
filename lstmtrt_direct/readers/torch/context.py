"""What the translation of one call of a model has learnt so far."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, ClassVar, Protocol

from ..._errors import Error, Unsupported
from ...schema import Builder, Cell, Dim, Value, dims, ops
from ...schema.base import NDArray, TensorType
from ...schema.dims import Symbolic
from ...schema.model import Note
from ...schema.op import Op
from ...schema.sizes import Relation, Sizes
from .tensor import Memory, TracedTensor

PACKED_ROWS = "packed_rows"
STEP_PREFIX = "loop_step_"  # of the names of loops' indices
ONE_BY_ONE = "the code takes its entries one by one"
BRANCH_ON_SIZE = "the code branches on a size"
SQUEEZE = "squeeze drops an axis only when its size is 1"
SAME_STEPS = "each step of a loop must do the same"
_EXACT_IN_FLOAT32 = 2**24
_SIZE_ARITHMETIC: dict[str, Callable[[Dim, Dim], Dim]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "floor_div": lambda a, b: a // b,
    "min": dims.minimum,
    "max": dims.maximum,
}


def place_of(path: str, file: str, line: object) -> str:
    """A module's path, and the line of its code."""
    source = f"{PurePath(file).name}:{line}"
    return f"{path} ({source})" if path else source


def is_step_index(size: Dim) -> bool:
    """Whether it depends on the index of some loop's step."""
    return any(name.startswith(STEP_PREFIX) for name in dims.names(size))


class Untranslated(Op):
    """Stands for the result of an op with no translation, so that reading can go on and find the others."""

    abstract: ClassVar[bool] = True
    result: TensorType
    problem: str

    def output_types(self, sizes: Sizes, inputs: Any) -> tuple[TensorType, ...]:
        return (self.result,)


@dataclass
class RaggedAxis:
    """The size of an axis that is as long as the longest of some lengths, and so depends on the data."""

    name: str
    value: Value
    bound: Dim | None = None  # the padded length, known once the lengths are used for packing
    cut_from: Dim | None = None  # the size of an axis that the code cuts to it
    is_slice: bool = False  # it comes from any entries, so a caller could not tell where a padded output ends


class ModelRaises(Error):
    """A scripted model's own code raises an exception."""


class NeedsReplays(BaseException):
    """The model branches on data or keeps state, so one run cannot translate it. Its code must not catch this."""


def _needs_replays(*args: object) -> bool:
    raise NeedsReplays


class Step(Protocol):
    def branch(self, condition: Value) -> bool: ...

    def branch_on_index(self, gap: Dim, relation: Relation) -> bool | None: ...


class Context:
    def __init__(self, builder: Builder | None = None) -> None:
        self.builder = builder or Builder()
        # The side to take at a branch on data, given its condition and, if it can be told, its site in the code.
        self.branch: Callable[[Value, Hashable | None], bool] = _needs_replays
        self.steps: list[Step] = []  # the symbolic steps of loops that are running, innermost last
        # Answers the test of a `while` statement, given by how much it holds. None for any other comparison.
        self.while_test: Callable[[Dim], bool | None] = lambda margin: None
        self.sizes = self.builder.sizes
        self.locate: Callable[[], str] = str  # the place in the source that is running now
        self.failure: Error | None = None  # kept in case the model's own code catches it
        self.refusals: list[str] = []
        self.cells: dict[tuple[object, ...], Cell] = {}
        self.inverses: dict[Value, Value] = {}  # of the values known to be permutations
        self.ragged_axes: dict[Value, RaggedAxis] = {}
        self.batch_sizes: dict[Value, Dim] = {}  # a packed sequence's batch_sizes -> its first entry
        self.fractions: dict[Value, tuple[Dim, Dim]] = {}  # of the floats known to be one size over another
        self.contiguous: set[Memory] = set()  # what contiguous() has given
        self.dequantised: dict[int, tuple[Any, Any, Any]] = {}  # packed weights, with their matrix and bias
        self.uses_of_sizes: set[str] = set()  # the reasons for which the model's code may have fixed an axis
        # The next op of this name stands under an `if`, which holds when the size is at least 1.
        self.pads_if: dict[str, Dim] = {}
        self._transposed: dict[tuple[Value, tuple[int, ...]], Value] = {}
        self._visited: dict[Dim, set[int]] = {}

    @contextmanager
    def here(self) -> Iterator[None]:
        try:
            with self.builder.at(self.locate()):
                yield
        except Error as error:
            self.failure = self.failure or error
            raise

    def value(self, item: Any) -> Value:
        if not isinstance(item, TracedTensor):
            return self.builder.operand(item)
        value = item.value
        if value.builder is self.builder:
            return value
        if value.array is None:
            if self.branch is _needs_replays:
                raise NeedsReplays
            raise Unsupported(
                "the model keeps a tensor from one call and uses it in the next; "
                "make forward take that state as an argument and return it"
            )
        return self.builder.constant(value.array)

    def weights(self, value: Value, what: str) -> NDArray:
        if value.array is None:
            raise Unsupported(f"its {what} must be constant, but depends on the inputs")
        return value.array

    def transposed(self, value: Value, *order: int) -> Value:
        """Weights that a loop transposes at every step are kept once."""
        if (value, order) not in self._transposed:
            self._transposed[value, order] = value.transpose(*order)
        return self._transposed[value, order]

    def visit(self, size: Dim, position: Dim) -> None:
        """A trace unrolls a loop over an axis without a word. Taking every entry in turn gives it away."""
        if isinstance(size, Symbolic) and isinstance(position, int) and position >= 0:
            visited = self._visited.setdefault(size, set())
            visited.add(position)
            if len(visited) == self.sizes.example(size) != 1 and not self.depends_on_data(size):
                self.fix(size, ONE_BY_ONE)

    def untranslated(self, result: TensorType, problem: str, *inputs: Value) -> Value:
        """A value that is refused only if an output depends on it."""
        return self.builder.apply(Untranslated(result=result, problem=self.placed(problem)), *inputs)[0]

    def assume(self, text: str) -> None:
        """Keep an assumption in the model. It becomes a warning when the read has ended."""
        if (note := Note(kind="assumed", text=text)) not in self.builder.notes:
            self.builder.notes.append(note)

    def assume_passed(self, place: str) -> None:
        self.assume(f"{place}: the code checks a tensor's entries. The engine assumes that they pass.")

    def placed(self, problem: str) -> str:
        return f"{self.sizes.place}: {problem}" if self.sizes.place else problem

    def dim(self, item: Any) -> Dim:
        """A number, or a tensor of one integer, as a size."""
        if isinstance(item, TracedTensor | Value):
            found = self.known_dim(self.value(item))
            if found is None:
                raise Unsupported("a size or a number is taken from a tensor's entries, which only exist at run time")
            return found
        if not isinstance(item, Symbolic) and item != int(item):
            raise Error(f"{item} is used as a size; give an integer")
        return self.sizes.resolve(item) if isinstance(item, Symbolic) else int(item)

    def known_dim(self, value: Value) -> Dim | None:
        """The size that a value holds, if it is computed from sizes alone or is the longest of some lengths."""
        op = value.node.op if value.node else None
        if value.kind != "int" or dims.product(value.shape) != 1:
            return None
        if value.array is not None:
            return int(value.array.item())
        if isinstance(op, ops.Size):
            return self.sizes.resolve(op.size)
        if isinstance(op, ops.Reshape):
            return self.known_dim(value.inputs[0])
        if isinstance(op, ops.Slice) and (first := self._first_of_range(value.inputs[0])) is not None:
            return self.sizes.resolve(first + op.start)
        if isinstance(op, ops.Cast):
            return self._rounded_fraction(value.inputs[0])
        if isinstance(op, ops.Unary) and op.function == "neg":
            size = self.known_dim(value.inputs[0])
            return None if size is None else -size
        if isinstance(op, ops.Reduce) and op.function == "max" and value.rank == 1:
            return self._largest(value.inputs[0])
        if isinstance(op, ops.Binary) and op.function in _SIZE_ARITHMETIC:
            a, b = map(self.known_dim, value.inputs)
            return None if a is None or b is None else _SIZE_ARITHMETIC[op.function](a, b)
        return None

    def _largest(self, lengths: Value) -> Dim:
        """The longest length cancels out of `(lengths + time - lengths.max()).max()`."""
        base = lengths
        shift: Dim = 0
        while base.node and isinstance(op := base.node.op, ops.Binary) and op.function in ("add", "sub"):
            if (size := self.known_dim(base.inputs[1])) is None:
                break
            base, shift = base.inputs[0], shift + (size if op.function == "add" else -size)
        if self.depends_on_data(shift):
            return dims.symbol(self.ragged_axis(base).name) + shift
        return dims.symbol(self.ragged_axis(lengths).name)

    def _first_of_range(self, value: Value) -> Dim | None:
        """Where a vector starts that counts up by one."""
        op = value.node.op if value.node else None
        if isinstance(op, ops.Binary) and op.function == "add" and self._first_of_range(value.inputs[0]) == 0:
            return self.known_dim(value.inputs[1])
        return 0 if isinstance(op, ops.Range) else None

    def _rounded_fraction(self, value: Value) -> Dim | None:
        """The size that a float becomes as an integer, as in `torch.ceil(torch.tensor(time / 4)).long()`."""
        op = value.node.op if value.node else None
        rounding = op.function if isinstance(op, ops.Unary) and op.function in ("floor", "ceil") else None
        fraction = self._fraction(value.inputs[0] if rounding else value)
        if fraction is None:
            return None
        top, bottom = fraction
        if not isinstance(bottom, int) or bottom < 1 or not 0 <= (self.sizes.example(top) or 0) <= _EXACT_IN_FLOAT32:
            return None
        self.sizes.require(top, ">=", 0, "a float becomes a size")
        self.sizes.require(_EXACT_IN_FLOAT32, ">=", top, "a size passes through a float32 tensor")
        return self.sizes.resolve(dims.ceil_divide(top, bottom) if rounding == "ceil" else top // bottom)

    def _fraction(self, value: Value) -> tuple[Dim, Dim] | None:
        op = value.node.op if value.node else None
        if value in self.fractions:
            return self.fractions[value]
        if isinstance(op, ops.Cast) and (size := self.known_dim(value.inputs[0])) is not None:
            return size, 1
        if isinstance(op, ops.Binary) and op.function == "div" and value.inputs[1].array is not None:
            whole, divisor = self._fraction(value.inputs[0]), value.inputs[1].array
            if whole and whole[1] == 1 and divisor.size == 1 and divisor.item().is_integer():
                return whole[0], int(divisor.item())
        return None

    def ragged_axis(self, lengths: Value) -> RaggedAxis:
        lengths, _ = self.unsorted(lengths)
        if lengths not in self.ragged_axes:
            self.ragged_axes[lengths] = RaggedAxis(
                f"longest_length_{len(self.ragged_axes)}", lengths.reduce("max", [0])
            )
        return self.ragged_axes[lengths]

    def note_cut(self, size: Dim, end: Dim | None) -> None:
        """`x[:, :lengths.max()]` shows how long the padded sequences are, as packing does. A table does not."""
        for each in self.ragged_axes.values():
            if end == dims.symbol(each.name) and not isinstance(each.cut_from, Symbolic):
                each.cut_from = None if self.depends_on_data(size) else size

    def unsorted(self, value: Value, axis: int = 0) -> tuple[Value, Value | None]:
        """What `value` is a permutation of along an axis, and that permutation; or itself and None."""
        op = value.node.op if value.node else None
        if isinstance(op, ops.Gather) and op.axis == axis and value.inputs[1] in self.inverses:
            source, order = value.inputs
            if source.shape == value.shape:
                return source, order
        return value, None

    def fix(self, item: Any, reason: str = "an op needs it as a plain number") -> int:
        dim = self.dim(item)
        self._refuse_data_dependence(dim, reason)
        if (reason, self.sizes.example(dim)) != (ONE_BY_ONE, 2):  # which is how code unpacks (h, c)
            self.uses_of_sizes.add(self.placed(reason))
        return self.sizes.fix(dim, reason)

    def decide(self, left: Dim, relation: Relation, right: Dim, reason: str) -> bool:
        self.uses_of_sizes.add(self.placed(reason))
        gap = self.sizes.resolve(left - right)
        low, high = dims.bounds(gap)
        if low > 0 or high < 0 or (low == 0 and relation == ">="):
            return self.sizes.decide(left, relation, right, reason)
        tests_index = reason == BRANCH_ON_SIZE and self.steps and is_step_index(gap)
        if tests_index and (side := self.steps[-1].branch_on_index(gap, relation)) is not None:
            return side
        for each in self.ragged_axes.values():  # what is beyond the padded length is beyond the longest length
            for answer, margin in ((True, gap), (False, -gap - 1)):
                limit = margin + dims.symbol(each.name)
                compares_with_it = relation == ">=" and not self.depends_on_data(limit)
                if compares_with_it and each.bound is not None and self.decide(limit, ">=", each.bound, reason):
                    return answer
        self._refuse_data_dependence(gap, reason)
        return self.sizes.decide(left, relation, right, reason)

    def depends_on_data(self, dim: Dim) -> bool:
        return bool(dims.names(dim) & {PACKED_ROWS, *(each.name for each in self.ragged_axes.values())})

    def _refuse_data_dependence(self, dim: Dim, reason: str) -> None:
        if self.depends_on_data(dim):
            raise Unsupported(
                f"a size depends on the values of the lengths, but {reason}; "
                "give pad_packed_sequence a total_length, or use the size of the padded input"
            )
