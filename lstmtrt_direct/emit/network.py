"""A TensorRT network behind the schema's Builder, so that emitters compute with Values as readers do.

Each op becomes layers as soon as it is applied. Ops on constants are folded, and a constant enters the network only
when a layer needs it, in that layer's float width.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from .._errors import Error
from ..schema import Builder, Node, Value, dims, ops
from ..schema.base import STORED_TYPE, Kind, NDArray, TensorType, kind_of
from ..schema.dims import Dim
from ..schema.op import Op
from ..schema.sizes import Sizes
from ..system.backend import Backend
from .fp16 import FP16_MAX, fits_fp16, largest_finite
from .options import EmitOptions
from .shape_tensors import ShapeTensors

OpT = TypeVar("OpT", bound=ops.PlainOp)
Emitter = Callable[["Network", OpT, Sequence[Value], TensorType], Value]
EMITTERS: dict[type[Op], Emitter[Any]] = {}

_MAX_AXIS_SIZE = 2**29
_VIEWS = (ops.Reshape, ops.Transpose, ops.Slice, ops.Broadcast)


def emits(op_type: type[OpT]) -> Callable[[Emitter[OpT]], Emitter[OpT]]:
    """Register the function that turns a plain op into layers."""

    def register(emitter: Emitter[OpT]) -> Emitter[OpT]:
        if EMITTERS.setdefault(op_type, emitter) is not emitter:
            raise TypeError(f"{op_type.__name__} has two emitters")
        return emitter

    return register


class Network(Builder):
    """In FP16, the operands of GEMMs are float16. Other ops work in the widest type among their inputs."""

    def __init__(self, backend: Backend, definition: Any, options: EmitOptions) -> None:
        super().__init__()
        self.sizes = Sizes()
        self.backend, self.trt, self.definition, self.options = backend, backend.trt, definition, options
        # A weakly typed network is written in float32, and TensorRT chooses where to use FP16.
        self.uses_fp16 = options.precision == "fp16" and backend.is_strongly_typed(definition)
        self.splits_products = options.precision == "fp32" and backend.always_uses_tf32 and bool(options.split_type)
        self.tunes_loops = options.tuned_for is not None and backend.picks_kernels_untimed
        self.capturable = True  # until a loop's length is decided at run time
        self.weights: list[NDArray] = []  # TensorRT borrows them until the build ends
        self.lineages: dict[int, tuple[type[Op], ...]] = {}  # by value: the op that computed it, then its views
        self._tensors: dict[tuple[int, str], Any] = {}  # by value and type
        self._dtypes: dict[int, str] = {}
        self._shapes = ShapeTensors(self)

    # Values and tensors

    def receive(self, tensor: Any, type_: TensorType) -> Value:
        """A value for an input tensor, from whose shape the dynamic axes can then be read."""
        self._shapes.note_input(tensor, type_.shape)
        value = self.wrap(tensor, type_)
        return self.retyped(value, "int32") if type_.kind == "int" else value

    def wrap(self, tensor: Any, type_: TensorType, dtype: str | None = None) -> Value:
        value = Value(self, next(self._ids), type_)
        dtype = dtype or self.backend.dtype_name(tensor.dtype)
        self._dtypes[value.id], self._tensors[value.id, dtype] = dtype, tensor
        return value

    def result(self, layer: Any, type_: TensorType, dtype: str, output: int = 0) -> Value:
        """A value for a layer's output. The type is stated, since asking TensorRT would walk the whole network."""
        return self.wrap(self.output(layer, output), type_, dtype)

    def output(self, layer: Any, index: int = 0) -> Any:
        """A layer's output tensor. The layer gets the source's name, which TensorRT's messages then show."""
        if layer is None:
            raise self.backend.failure("add a layer")
        layer.name = self.unique_name()
        return layer.get_output(index)

    def unique_name(self) -> str:
        place = self.sizes.place.encode("ascii", "replace").decode().replace("\0", "")[-200:]
        return f"{place or 'lstmtrt'} #{self.definition.num_layers}.{next(self._ids)}"

    def dtype(self, *values: Value) -> str:
        """The type in which these values, all of one kind, meet."""
        if values[0].kind != "float":
            return STORED_TYPE[values[0].kind]
        computed = {self._dtypes[value.id] for value in values if value.array is None}
        narrow = computed == {"float16"} and all(fits_fp16(value.array) for value in values if value.array is not None)
        return "float16" if narrow else "float32"

    def tensor(self, value: Value, dtype: str | None = None) -> Any:
        """The ITensor of a value, in its own type or converted to `dtype`."""
        key = (value.id, dtype or self.dtype(value))
        if key not in self._tensors:
            if value.array is not None:
                self._tensors[key] = self.constant_tensor(value.array, key[1])
            else:
                source = self._tensors[value.id, self._dtypes[value.id]]
                self._tensors[key] = self.output(self.backend.add_cast(self.definition, source, key[1]))
        return self._tensors[key]

    def copy(self, value: Value, dtype: str) -> Any:
        """An ITensor of its own, fit to be an output even if the value is an input or is output twice."""
        return self.output(self.backend.add_cast(self.definition, self.tensor(value), dtype))

    def retyped(self, value: Value, dtype: str) -> Value:
        kind: Kind = "float" if "float" in dtype else kind_of(dtype)
        return self.wrap(self.tensor(value, dtype), TensorType(kind=kind, shape=value.shape), dtype)

    def opaque(self, value: Value) -> Value:
        """The same value, through a layer that TensorRT does not optimise away."""
        return value | value if value.kind == "bool" else value.binary("max", value)

    def widened(self, value: Value) -> Value:
        """In float32, for sums and other arithmetic that would lose too much in FP16."""
        return self.retyped(value, "float32") if self.dtype(value) == "float16" else value

    @property
    def product_type(self) -> str:
        return "float16" if self.uses_fp16 else "float32"

    @contextmanager
    def without_fp16(self) -> Iterator[None]:
        """The products made in this block are those of precision="tf32", if it is "fp16"."""
        before, self.uses_fp16 = self.uses_fp16, False
        try:
            yield
        finally:
            self.uses_fp16 = before

    def check_weights(self, weights: NDArray | None) -> None:
        """For the weights of a GEMM, which in FP16 become float16 under either kind of typing."""
        if self.options.precision == "fp16" and weights is not None and (largest := largest_finite(weights)) > FP16_MAX:
            raise Error(
                f"a weight of {largest:.3g} overflows fp16, which ends at 65504; use precision='tf32' or 'fp32'"
            )

    def borrowed(self, array: NDArray, dtype: str) -> Any:
        """Weights that stay alive as long as this object."""
        # TensorRT 8 knows a type only by NumPy's own dtype object, not by an equal one such as h5py makes.
        self.weights.append(np.ascontiguousarray(array, dtype=dtype).view(dtype))
        return self.trt.Weights(self.weights[-1])

    # Sizes

    def usual(self, size: Dim) -> int:
        """The value to tune for. Results must not depend on it."""
        return dims.fixed(dims.substitute(size, self.options.tuned_for or {}))

    def largest(self, size: Dim) -> int:
        """A bound on the size, for every shape that the network may be given."""
        return int(min(dims.bounds(size, self.options.largest_sizes)[1], _MAX_AXIS_SIZE))

    def shape_tensor(self, *shape: Dim) -> Any:
        return self._shapes.of(*shape)

    # Builder

    def _add(self, op: Op, inputs: Sequence[Value]) -> tuple[Value, ...]:
        (type_,) = op.output_types(self.sizes, [value.type for value in inputs])
        if (folded := self._folded(op, inputs, type_)) is not None:
            op = ops.Constant.folded(folded)
        if isinstance(op, ops.Constant):
            value = next(self._ids)
            return (Value(self, value, type_, Node(op=op, inputs=(), outputs=(value,))),)
        result = EMITTERS[type(op)](self, op, inputs, type_)
        before = self.lineages.get(inputs[0].id, ()) if isinstance(op, _VIEWS) else ()
        self.lineages.setdefault(result.id, (*before, type(op)))  # an emitter may end in another op
        return (result,)

    def constant_tensor(self, array: NDArray, dtype: str) -> Any:
        if dtype == "bool":  # not every release has boolean weights
            return self.output(self.backend.add_cast(self.definition, self.constant_tensor(array, "int32"), "bool"))
        if not array.size:
            raise Error(f"a constant of shape {array.shape} is empty, which TensorRT cannot hold")
        return self.output(self.definition.add_constant(array.shape, self.borrowed(array, dtype)))
