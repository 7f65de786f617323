"""The TensorFlow 1.15 seq2seq models in data/seq2seq/cases.tar.xz, which data/seq2seq/make.py describes."""

import json
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import lstmtrt_direct as lt
from tests.support import DATA, as_tuple, assert_matches, load_io

ARCHIVE = DATA / "seq2seq" / "cases.tar.xz"
NAMES = [
    "gru_greedy_logits", "residual_luong_greedy", "bahdanau_no_layer_greedy", "computed_limit_greedy", "plain_beam",
    "normed_beam_penalty", "luong_no_layer_beam", "tutorial_beam", "tutorial_training", "gru_training_beam",
    "both_decoders",
]  # fmt: skip


@dataclass(frozen=True)
class Case:
    source: Path
    options: dict  # for lt.read: the facts, and the names of the inputs and outputs where the graph has them
    inputs: tuple
    outputs: tuple

    def read(self, **changes):
        return lt.read(self.source, **{**self.options, **changes})


def unpack(name, folder):
    """Write one case's files under `folder`."""
    folder = Path(folder) / name
    folder.mkdir(exist_ok=True)
    with tarfile.open(ARCHIVE) as archive:
        for member in archive:
            if member.isfile() and Path(member.name).parent.name == name:
                (folder / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    case = json.loads((folder / "case.json").read_text())
    names = {side: case[side] for side in ("inputs", "outputs") if ":" in case[side][0]}
    return Case(folder / case["source"], {**case["facts"], **names}, *load_io(folder / "io.npz"))


def assert_matches_padded(got, expected):
    """TensorFlow stops at the batch's last step, and our outputs go on to max_length."""
    got = as_tuple(got)
    assert [y.ndim for y in got] == [np.ndim(y) for y in expected]
    for y, want in zip(got, expected):
        assert sum(a != b for a, b in zip(y.shape, want.shape)) <= 1
    assert_matches([y[tuple(map(slice, want.shape))] for y, want in zip(got, expected)], expected)
