"""A kernel stage on the GPU: its weights, and the variants that were compiled for this device."""

from collections.abc import Mapping, Sequence

from .._errors import Unsupported
from ..kernels.compiler import compile_layer
from ..kernels.device import Function, compile_target
from ..kernels.launching import load_variant
from ..kernels.packing import PackedCell
from ..kernels.scheduling import choose_variants
from ..kernels.variants import DeviceLimits, Variant
from ..schema import dims
from ..schema.base import NDArray
from ..system import cuda
from .program import KernelStage
from .signature import Range


def variants_for(stage: KernelStage, ranges: Mapping[str, Range], device: DeviceLimits) -> list[Variant]:
    points = [{axis: sizes[point] for axis, sizes in ranges.items()} for point in range(3)]
    low, usual, high = (dims.fixed(dims.substitute(stage.batch, sizes)) for sizes in points)
    doublings = (1 << power for power in range(3, high.bit_length()))
    batches = list(dict.fromkeys([usual, low, high, *(batch for batch in doublings if batch > low)]))
    chosen = choose_variants(stage.layer, device, dims.fixed(dims.substitute(stage.steps, points[1])), batches)
    if not chosen:
        layer = stage.layer
        if layer.state_in_bf16 and device.architecture < 80:
            raise Unsupported(f"{stage.place} has no bound on its output, which takes BF16, and this GPU has none")
        raise Unsupported(f"{stage.place}, of {layer.hidden} units in {layer.precision}, does not fit in its registers")
    return chosen


def loaded_variant(variant: Variant, device: DeviceLimits) -> Function:
    return load_variant(variant, compile_layer(variant, compile_target(device.architecture)), device)


def uploaded_weights(stage: KernelStage, arrays: Mapping[str, NDArray]) -> list[Sequence[cuda.DeviceMemory]]:
    """For each cell, the fields of its PackedCell."""
    return [[cuda.uploaded(arrays[f"{cell.weights} {name}"]) for name in PackedCell._fields] for cell in stage.cells]
