"""A model cut at its recurrent layers: TensorRT plans and our kernels, in the order in which they run."""

from collections.abc import Iterator
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from ..kernels.layer import KernelLayer
from ..schema.base import Frozen
from ..schema.dims import Dim, Shape

TensorDType: TypeAlias = Literal["float32", "float16", "int32", "int64", "bool"]
Triple: TypeAlias = tuple[Dim, Dim, Dim]

# The sizes of the chunks in which a plan over rows may be run. chunking.py says why there are so few.
ROW_CLASSES = (64, 256, 512, 1024, 1536, 2048, 3072, 4096, 6144, 8192)


class Buffer(Frozen):
    """A dense tensor: one of the model's inputs and outputs, or one that passes between stages."""

    dtype: TensorDType
    shape: Shape


class View(Frozen):
    """Three axes of a buffer, which for a layer are time, row and column. Offset and strides count entries."""

    buffer: str
    offset: Dim
    strides: Triple


class PlanStage(Frozen):
    kind: Literal["plan"] = "plan"
    plan: str  # its key among the program's arrays
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    # The buffers that the plan sees as (1, rows, ...), with so many of their first axes as the rows.
    row_axes: dict[str, int] = Field(default_factory=dict)
    row_classes: tuple[int, ...] = ()  # the numbers of rows that it is run with, in rising order
    row_cost: int = 0  # the work for one row, as if it were all multiply-adds in FP16
    capturable: bool = True
    uses_graph: bool = False  # it launches so many kernels that a CUDA graph repays the copies in and out

    def buffers(self) -> Iterator[str]:
        yield from (*self.inputs, *self.outputs)

    def shape_with(self, rows: int, name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape in which the plan sees a buffer."""
        return (1, rows, *shape[self.row_axes[name] :]) if name in self.row_axes else shape


class CellRun(Frozen):
    weights: str  # the prefix of its keys among the program's arrays
    reverse: bool
    views: dict[str, View]  # by the names in kernels.arguments.TENSORS; those left out are zero or unused


class KernelStage(Frozen):
    kind: Literal["kernel"] = "kernel"
    place: str
    layer: KernelLayer
    steps: Dim
    batch: Dim
    cells: tuple[CellRun, ...]

    def buffers(self) -> Iterator[str]:
        return (view.buffer for cell in self.cells for view in cell.views.values())


class Copy(Frozen):
    target: View
    source: View
    shape: Triple


class CopyStage(Frozen):
    kind: Literal["copy"] = "copy"
    copies: tuple[Copy, ...]

    def buffers(self) -> Iterator[str]:
        return (view.buffer for copy in self.copies for view in (copy.target, copy.source))


Stage: TypeAlias = Annotated[PlanStage | KernelStage | CopyStage, Field(discriminator="kind")]


class Program(Frozen):
    buffers: dict[str, Buffer]  # the model's inputs and outputs are here under their own names
    stages: tuple[Stage, ...]
