"""The back-tracking at the end of a beam search."""

from ...._errors import Unsupported
from ....schema import Value, ops
from ....schema.matching import behind, is_op, op_of, uniform
from ..pending import BeamChoices
from .table import Call, translates


@translates("GatherTree")
def gather_tree(call: Call, tokens: Value, parents: Value, longest: Value, end_token: Value | None = None) -> Value:
    roles = [(op.role, op.end_token) if isinstance(op := op_of(x), BeamChoices) else None for x in (tokens, parents)]
    end = None if end_token is None else uniform(end_token)
    reduced = behind(longest, ops.Reshape)
    if roles == [("tokens", end), ("parents", end)] and is_op(reduced, "max") and longest.rank == 1:
        ids, lengths = tokens.inputs
        if reduced.inputs == (lengths,) and parents.inputs == tokens.inputs:
            return ids
    raise Unsupported("GatherTree is translated only as BeamSearchDecoder uses it, from TensorFlow 1.5 on")
