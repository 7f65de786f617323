"""Telling rounding from noise.

No two engines round alike, so rounding cannot be reproduced exactly. But all of them round the same weights to the
same 11 bits. Their error is therefore as large as ours and points the same way, which noise does not.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ...schema import ops
from ...schema.base import NDArray
from ..comparison.layers import nodes_with_paths
from ..comparison.trial import Stacked, Trial
from .mistake import Arrays, Mistake, NodeRun, changed

Rounding = Callable[[NDArray], NDArray]
KINDS = ("tf32_rounding", "fp16_rounding")
_PRODUCTS = (ops.Recurrent, ops.CellStep, ops.MatMul, ops.Convolve, ops.ConvolveTransposed)
FP16_MAX = float(np.finfo(np.float16).max)
_LARGEST_RATIO = 5  # an engine also rounds inside the loop, which the replay does not
_LEAST_COSINE = 0.3
_LEAST_DEVIATIONS = 4  # the cosine with n random numbers deviates by 1 / sqrt(n)
_LEAST_FP16_VALUES = 4


def _to_tf32(half_step: int, x: NDArray) -> NDArray:
    bits = np.asarray(x, np.float32).reshape(-1).view(np.uint32)
    return ((bits + np.uint32(half_step)) & np.uint32(0xFFFFE000)).view(np.float32).reshape(x.shape).astype(x.dtype)


def _to_fp16(x: NDArray) -> NDArray:
    return np.clip(x, -FP16_MAX, FP16_MAX).astype(np.float16).astype(x.dtype)


def roundings(trial: Trial, expected: Stacked) -> Iterator[Mistake]:
    tf32 = (
        "The expected outputs carry plain rounding to 11 bits: TF32 GEMMs, or fp16 with float32 outputs.",
        "For true fp32, clear TensorRT's TF32 and FP16 flags, or allow_tf32 in PyTorch; "
        "TensorRT-RTX uses TF32 regardless. To accept it, verify with precision='tf32' or 'fp16'.",
    )
    fp16 = (
        "The expected outputs carry plain fp16 rounding.",
        "Compute in fp32 to remove it, or verify with precision='fp16' to accept it.",
    )
    kind, (finding, fix) = ("fp16_rounding", fp16) if holds_fp16(expected) else ("tf32_rounding", tf32)
    products = [path for path, node in nodes_with_paths(trial.graph) if isinstance(node.op, _PRODUCTS)]
    for rounding, biases in ((partial(_to_tf32, 0x1000), False), (partial(_to_tf32, 0), False), (_to_fp16, True)):
        edit, around = partial(_weights_rounded, rounding, biases), partial(_operands_rounded, rounding, biases)
        yield Mistake(kind, finding, fix, dict.fromkeys(products, edit), dict.fromkeys(products, around))


def rounded_throughout(trial: Trial, rounding: Rounding) -> Mistake:
    """Every weight, and every float that a node takes or gives. Equal values stay equal, so masks are unharmed."""
    paths = [path for path, _ in nodes_with_paths(trial.graph)]
    edit, around = partial(_weights_rounded, rounding, True), partial(_operands_rounded, rounding, True)
    return Mistake("", "", "", dict.fromkeys(paths, edit), dict.fromkeys(paths, around))


def _weights_rounded(rounding: Rounding, biases: bool, op: ops.Op) -> ops.Op:
    if isinstance(op, ops.Recurrent | ops.CellStep):
        names = ["input_kernel", "recurrent_kernel", "projection", *(["bias", "reset_bias"] if biases else [])]
        rounded = {name: rounding(array) for name in names if (array := getattr(op.cell, name)) is not None}
        return op.model_copy(update={"cell": changed(op.cell, **rounded)})
    if isinstance(op, ops.Convolve | ops.ConvolveTransposed):
        return op.model_copy(update={"kernel": rounding(op.kernel)})
    return op


def _operands_rounded(rounding: Rounding, results_too: bool, node: NodeRun) -> Arrays:
    results = node.run([rounding(x) if x.dtype.kind == "f" else x for x in node.inputs])
    return [rounding(y) if y.dtype.kind == "f" else y for y in results] if results_too else results


def holds_fp16(outputs: Stacked) -> bool:
    """A float32 result has one chance in 8192 of fitting in fp16, so a few that all do are proof."""
    values = np.concatenate([y.ravel() for y in outputs if y.dtype.kind == "f"] or [np.zeros(0)])
    fractions = values[np.isfinite(values) & (values != np.round(values))]
    return len(np.unique(fractions)) >= _LEAST_FP16_VALUES and bool((_to_fp16(fractions) == fractions).all())


def is_like(error: NDArray, rounding_error: NDArray, *, in_fp16: bool) -> bool:
    size, rounding_size = np.linalg.norm(error), np.linalg.norm(rounding_error)
    if not 0 < size <= _LARGEST_RATIO * rounding_size:
        return False
    cosine = error @ rounding_error / (size * rounding_size)
    # How many normal numbers would spread as evenly. Behind a softmax, a handful carry the whole error.
    count = min(3 * rounding_size**4 / np.sum(rounding_error**4), np.count_nonzero(rounding_error))
    return in_fp16 or bool(cosine >= max(_LEAST_COSINE, _LEAST_DEVIATIONS / np.sqrt(count)))
