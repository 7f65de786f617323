"""CTC decoders. Their results are sparse tensors, which an engine holds as rows that are padded to the frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ...._errors import Unsupported
from ....passes.decoding.ctc import Paths, best_beams, best_path, without_repeats
from ....passes.decoding.frames import Frames
from ....schema import Value, arrays, compose, dims
from ..pending import Padded
from ..shapes import sizes_in
from .table import TRANSLATORS, Call, Result, Special, translates

_PARTS: tuple[Literal["indices", "values", "shape"], ...] = ("indices", "values", "shape")
_ENTRY_BY_ENTRY = ("Cast", "Add", "AddV2", "Sub", "Mul", "FloorDiv", "FloorMod", "Minimum", "Maximum")


@dataclass(frozen=True)
class SparsePart(Special):
    """One of the three tensors of a decoded path."""

    role: Literal["indices", "values", "shape"]
    paths: Paths
    values_name: str

    def refusal(self, call: Call) -> str:
        return (
            f"the {self.role} of a CTC decoder's sparse result have a size that depends on the data, so they can only "
            f"be made dense. Name {self.values_name!r} among the outputs to get the labels in rows padded with -1"
        )

    def through(self, call: Call, inputs: Sequence[Result]) -> Result:
        op, others = call.node.op, [each for each in inputs if each is not self]
        if op == "Cast" and self.role != "values":
            return self
        is_lookup = op in ("Gather", "GatherV2") and inputs[1] is self and _has_rank(inputs[0], 1)
        if self.role == "values" and (is_lookup or (op in _ENTRY_BY_ENTRY and all(_has_rank(x, 0) for x in others))):
            labels = TRANSLATORS[op].function(call, *(self.paths.labels if x is self else x for x in inputs))
            assert isinstance(labels, Value)
            return replace(self, paths=self.paths._replace(labels=labels))
        raise Unsupported(self.refusal(call))

    def as_output(self, call: Call) -> Value | None:
        if self.role != "values":
            return None
        call.builder.note("changed", f"the sparse labels of {call.node.name} are given in rows padded with -1")
        return self.paths.padded(-1)


@translates("CTCGreedyDecoder")
def greedy_decoder(call: Call, logits: Value, lengths: Value) -> list[Result]:
    blank = call.attr("blank_index", -1) % dims.fixed(logits.shape[2])
    paths = best_path(_frames(logits, lengths), blank, call.attr("merge_repeated", False))
    return [*_parts(call, [paths]), -paths.scores.unsqueeze(1)]


@translates("CTCBeamSearchDecoder")
def beam_search_decoder(call: Call, logits: Value, lengths: Value) -> list[Result]:
    blank, count = dims.fixed(logits.shape[2]) - 1, call.attr("top_paths")
    beams = best_beams(_frames(logits, lengths), blank, call.attr("beam_width"), as_tensorflow=True)
    paths = [Paths(*(each.index(1, rank) for each in beams)) for rank in range(count)]
    if call.attr("merge_repeated", True):  # this also merges repeats that had a blank between them
        paths = [without_repeats(each) for each in paths]
    return [*_parts(call, paths), beams.scores.narrow(1, 0, count)]


@translates("SparseToDense", takes_special=True)
def sparse_to_dense(call: Call, indices: Result, shape: Result, values: Result, filler: Value) -> Value:
    parts = [each for each in (indices, values, shape) if isinstance(each, SparsePart)]
    roles = tuple(part.role for part in parts)
    if roles != _PARTS[: 2 if isinstance(shape, Value) else 3] or len({part.paths.lengths for part in parts}) > 1:
        raise Unsupported("only the result of a CTC decoder can be made dense")
    dense = parts[1].paths.padded(filler)
    batch, frames = dense.shape
    if not isinstance(shape, Value):  # TensorFlow's is as wide as the longest row
        call.builder.note("changed", f"the rows of {call.node.name} are padded to the number of frames")
        padded = dense.type.shaped(batch, call.reading.padded_steps(frames))
        return call.builder.apply(Padded(types=(padded,)), dense)[0]
    rows, width = sizes_in(shape, "the dense shape")
    call.builder.sizes.same(rows, batch, "the rows of the dense and of the sparse labels")
    if width == frames:
        return dense
    labels = parts[1].paths.labels.take(compose.arange(call.builder, width), 1)
    return parts[1].paths._replace(labels=labels).padded(filler)


def _frames(logits: Value, lengths: Value) -> Frames:
    logits.builder.sizes.same(logits.shape[1], lengths.shape[0], "the batch sizes of the logits and of their lengths")
    return Frames(logits, arrays.sequence_mask(lengths, logits.shape[0]).swap(0, 1))


def _parts(call: Call, paths: Sequence[Paths]) -> list[SparsePart]:
    """The op gives the indices of all its paths, then their values, then their shapes."""
    names = [f"{call.node.name}:{len(paths) + rank}" for rank in range(len(paths))]
    return [SparsePart(role, path, name) for role in _PARTS for path, name in zip(paths, names)]


def _has_rank(result: Result, rank: int) -> bool:
    return isinstance(result, Value) and result.rank == rank
