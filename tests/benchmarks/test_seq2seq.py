"""The seq2seq benchmark's models and checks, at a tiny size and on the simulator."""

import pytest

import lstmtrt_direct as lt

pytest.importorskip("torch")

from benchmarks import seq2seq as benchmark

SIZE = benchmark.Size(vocabulary=40, units=16, tokens=6)


def test_every_variant_passes_its_check_and_gets_a_row():
    engines = {}
    for variant in (benchmark.Variant(2, None, False), benchmark.Variant(2, 5, True)):
        model, source = benchmark.make_model(SIZE, variant.beam_width), benchmark.make_source(SIZE, 2)
        engines[variant] = lt.simulate(model, (source,), early_exit=variant.early_exit)
    rows = list(benchmark.compare(engines, SIZE, "fp32", "cpu", repeats=2))
    assert [row["name"] for row in rows] == ["PyTorch, greedy, stepped", *map(str, engines)]


def test_the_check_catches_one_wrong_token_and_repeated_beams():
    modules, source = benchmark.make_modules(SIZE), benchmark.make_source(SIZE, 2)
    ids = benchmark.stepped_greedy(*modules, source).clone()
    with pytest.raises(SystemExit, match="not distinct"):
        benchmark.check(*modules, source, ids[..., None].expand(-1, -1, 2), benchmark.SLACK["fp16"])
    ids[1, 3] = (ids[1, 3] + 1) % SIZE.vocabulary
    with pytest.raises(SystemExit, match="below its step's best"):
        benchmark.check(*modules, source, ids, benchmark.SLACK["fp16"])
