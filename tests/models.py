"""Random cells and small models, made straight in the schema."""

import numpy as np

from lstmtrt_direct.schema import Builder, Cell, GateNorm, compose
from lstmtrt_direct.schema.cell import GATES


def random_cell(
    rng, kind, input_size, hidden, *, reset_after=False, peepholes=False, projection=0, norm=False, **fields
):
    def draw(*shape):
        return rng.standard_normal(shape) / (np.sqrt(shape[0]) if len(shape) == 2 else 2)

    width = len(GATES[kind]) * hidden
    if norm:  # with a tiny epsilon, stacks of narrow normalised cells amplify float32 rounding a thousandfold
        fields["norm"] = GateNorm(
            gain=1 + draw(width) / 2, cell_gain=1 + draw(hidden) / 2, cell_offset=draw(hidden), epsilon=0.3
        )
    return Cell(
        kind=kind,
        input_kernel=draw(input_size, width),
        recurrent_kernel=draw(projection or hidden, width),
        bias=draw(width),
        reset_bias=draw(hidden) if reset_after else None,
        peepholes=draw(3, hidden) if peepholes else None,
        projection=draw(hidden, projection) if projection else None,
        **fields,
    )


def stack_model(kind="lstm", input_size=5, hidden=7, layers=1, bidirectional=False, seed=0, **cell_options):
    """(batch, time, input) -> (batch, time, output), with batch and time open."""
    rng = np.random.default_rng(seed)
    builder = Builder()
    y = builder.input("x", "float32", ["batch", "time", input_size]).swap(0, 1)
    for layer in range(layers):
        with builder.at(f"layer {layer}"):
            cells = [random_cell(rng, kind, y.shape[2], hidden, **cell_options) for _ in range(1 + bidirectional)]
            y = compose.concat([compose.recurrent(cell, y, reverse=bool(n))[0] for n, cell in enumerate(cells)], 2)
    return builder.finish([("y", y.swap(0, 1))], source="test")
