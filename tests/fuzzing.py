"""Seeded mutations of bytes and of JSON, and a cap on memory and time for what must not exhaust either."""

import copy
import os
import subprocess
import sys

from tests.support import ROOT

ROUNDS = int(os.environ.get("LSTMTRT_FUZZ_ROUNDS", "100"))
ODD_VALUES = [
    None, True, 0, 1, -1, 2, 3, 7, 2**31, -(2**63), 10**400, 0.5, float("nan"), float("inf"), "", "0", "time",
    "nothing", "batch - time", "time // (time - time)", "\x1b[2J", "\0", "\ud800", [], [0], [[1, 1]], {}, {"a": 1},
]  # fmt: skip


def mutated_bytes(rng, content):
    """`rng` is a random.Random."""
    data, at = bytearray(content), rng.randrange(len(content))
    match rng.randrange(5):
        case 0:
            del data[at:]
        case 1:
            del data[at : at + rng.randint(1, 16)]
        case 2:
            data[at:at] = rng.choice([rng.randbytes(4), b"9" * 12, b"[", b'"', b"\\", b"\n", b"-"])
        case 3:
            data[at : at + 4] = b"\xff\xff\xff\x7f"
        case 4:
            data[at] ^= 1 << rng.randrange(8)
    return bytes(data)


def mutated_json(rng, data):
    """A copy with one entry dropped, doubled, nudged, or replaced by an odd value or by another of its name."""
    data = copy.deepcopy(data)
    entries = list(_entries(data))
    # Drawn by name first, so that a rare field is hit as often as a common one.
    name = rng.choice(sorted({name for name, _, _ in entries}))
    alike = [(holder, key) for each, holder, key in entries if each == name]
    (holder, key), (other, other_key) = rng.choice(alike), rng.choice(alike)
    match rng.randrange(5), holder[key]:
        case 0, _:
            del holder[key]
        case 1, value if isinstance(holder, list):
            holder.insert(key, value)
        case 2, int(value) | float(value):
            holder[key] = rng.choice([value + 1, value - 1, -value, value * 1000])
        case 3, _:
            holder[key] = copy.deepcopy(other[other_key])
        case _:
            holder[key] = rng.choice(ODD_VALUES)
    return data


def _entries(holder, name=""):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        own = key if isinstance(key, str) else f"{name}[]"
        yield own, holder, key
        if isinstance(value, dict | list):
            yield from _entries(value, own)


def run_capped(code, *arguments, megabytes=1500, cpu_seconds=30):
    """The lines that `code` prints, in a Python that has only so much address space and processor time."""
    caps = f"""
import resource
resource.setrlimit(resource.RLIMIT_AS, ({megabytes} << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, ({cpu_seconds},) * 2)
"""
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}  # each thread reserves address space
    command = [sys.executable, "-c", caps + code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()
