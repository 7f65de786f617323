"""Damaged files give a model or an lt.Error, and nothing else. FUZZ_ROUNDS=1000 runs it at length."""

import io
import json
import os
import random
import warnings

import h5py
import pytest

import lstmtrt_direct as lt
from tests.readers.keras.samples import FOLDER, SAMPLES, edited_config, facts_of, members_of, write_archive

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "15"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))
ODD_VALUES = [
    None, True, False, 0, -1, 1, 2, 3, 10**12, 10**30, 0.5, -1e40, float("nan"), "", "same", "LSTM", "Sequential",
    "\x1b[2J", [], [None], [0], [1, 1], [[1, 2]], [-1, -1], ["x", 0, 0], {}, {"class_name": "Dense", "config": {}},
]  # fmt: skip


def places(nest):
    for key, part in list(nest.items() if isinstance(nest, dict) else enumerate(nest)):
        if not str(key).endswith(("initializer", "regularizer", "constraint", "build_config", "registered_name")):
            yield nest, key
            if isinstance(part, dict | list):
                yield from places(part)


def mutate_json(rng, config):
    everywhere = list(places(config))
    (holder, key), (other, other_key) = rng.choice(everywhere), rng.choice(everywhere)
    if rng.random() < 0.15:
        del holder[key]
    else:
        holder[key] = json.loads(json.dumps(other[other_key] if rng.random() < 0.25 else rng.choice(ODD_VALUES)))


def mutate_bytes(rng, content):
    if rng.random() < 0.1:
        return content[: rng.randrange(len(content))]
    content = bytearray(content)
    for _ in range(rng.choice([1, 4, 32])):
        content[rng.randrange(len(content))] = rng.choice([0, 255, rng.randrange(256)])
    return bytes(content)


def damage_config(rng, sample, path):
    if sample.endswith(".keras"):
        members = members_of(sample)
        mutate_json(rng, config := json.loads(members["config.json"]))
        write_archive(path, members | {"config.json": json.dumps(config)})
    else:
        with edited_config(sample, path) as config:
            mutate_json(rng, config)


def damage_bytes(rng, sample, path):
    if sample.endswith(".keras") and rng.random() < 0.7:  # behind the archive's checksums
        members = members_of(sample)
        name = rng.choice(sorted(members))
        write_archive(path, members | {name: mutate_bytes(rng, members[name])})
    else:
        path.write_bytes(mutate_bytes(rng, (FOLDER / sample).read_bytes()))


def damage_weights(rng, sample, path):
    members = members_of(sample) if sample.endswith(".keras") else {}
    content = io.BytesIO(members.get("model.weights.h5") or (FOLDER / sample).read_bytes())
    with h5py.File(content, "r+") as file:
        file.visit((names := []).append)
        del file[name := rng.choice(names)]
        if rng.random() < 0.8:
            shape = [rng.randrange(13) for _ in range(rng.randrange(4))]
            file.create_dataset(name, shape, rng.choice(["f4", "f4", "f8", "i8", "?", "S3"]))[...] = 1
    if members:
        write_archive(path, members | {"model.weights.h5": content.getvalue()})
    else:
        path.write_bytes(content.getvalue())


@pytest.mark.parametrize("damage", [damage_config, damage_bytes, damage_weights])
def test_a_damaged_file_reads_or_is_refused_by_name(damage, tmp_path):
    samples = [each for each in SAMPLES if damage is not damage_config or not facts_of(each)]
    refused, faults = 0, {}
    for seed in range(SEED, SEED + ROUNDS):
        rng = random.Random(seed)
        sample, path = rng.choice(samples), tmp_path / "damaged"
        damage(rng, sample, path)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", lt.AssumptionWarning)
                lt.read(path, **facts_of(sample))
        except lt.Error as error:
            assert str(error).startswith(str(path))
            refused += 1
        except Exception as error:
            faults[repr(error)[:200]] = (seed, sample)
    assert not faults
    assert refused > ROUNDS / 5
