"""Damaged weight files either read or give an lt.Error. LSTMTRT_FUZZ_ROUNDS makes the run longer."""

import random
import time

import pytest

import lstmtrt_direct as lt
from tests.fuzzing import ROUNDS, mutated_bytes
from tests.readers.torch.compare import randomized, torch
from tests.readers.torch.test_bare import rewrite_pickle, save_legacy, save_safetensors


def mutated(content, rng):
    # Most of a file is weights, and its structure is at the front.
    front = rng.choice([64, 1500, len(content)])
    return mutated_bytes(rng, content[:front]) + content[front:] * rng.choice([0, 1, 1, 1, 1])


def damage_file(path, rng):
    path.write_bytes(mutated(path.read_bytes(), rng))


def damage_pickle(path, rng):
    rewrite_pickle(path, lambda content: mutated(content, rng))


@pytest.mark.filterwarnings("ignore::lstmtrt_direct.AssumptionWarning")
@pytest.mark.parametrize(
    ("save", "damage"),
    [
        (torch.save, damage_file),
        (torch.save, damage_pickle),
        (save_legacy, damage_file),
        (save_safetensors, damage_file),
    ],
)
def test_mutations(save, damage, tmp_path):
    path = tmp_path / "weights"
    save(randomized(torch.nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2)).state_dict(prefix="rnn."), path)
    whole, refused = path.read_bytes(), 0
    for seed in range(ROUNDS):
        path.write_bytes(whole)
        damage(path, random.Random(seed))
        started = time.process_time()
        try:
            lt.read(path, batch_first=True)
        except lt.Error as error:
            assert str(error).startswith(str(path)), seed
            refused += 1
        assert time.process_time() - started < 20, seed
    assert refused > ROUNDS // 2
