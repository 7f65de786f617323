"""The portable file: what it keeps, and what it makes of damage."""

import json
import math
import random
import re
from contextlib import suppress

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import lstmtrt_direct as lt
from lstmtrt_direct.runtime.plan import PlanInfo
from lstmtrt_direct.schema import Cell
from lstmtrt_direct.schema.base import with_sizes
from lstmtrt_direct.schema.op import OPS
from lstmtrt_direct.schema.portable import MODEL_KEY, VERSION_KEY
from tests.fuzzing import ROUNDS, mutated_bytes, mutated_json, run_capped
from tests.models import stack_model
from tests.support import DATA, ROOT, RUNNERS, assert_matches, load_io, make_runner

FORMAT_1 = DATA / "portable" / "format1.safetensors"
INPUTS, OUTPUTS = load_io(DATA / "portable" / "format1.io.npz")
SCHEMA_OPS = {name: op for name, op in OPS.items() if op.__module__.startswith("lstmtrt_direct.schema.")}
FIRST_CALL = tuple(x[0] for x in INPUTS)


def description_of(path):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()[MODEL_KEY])


def write(path, description, tensors=(), version="1"):
    """With no checksum, as another program may write it."""
    save_file(dict(tensors), path, metadata={VERSION_KEY: version, MODEL_KEY: json.dumps(description)})
    return path


@pytest.mark.parametrize("on", RUNNERS)
def test_every_release_opens_format_1(on):
    runner = make_runner(on, lt.read(FORMAT_1), FIRST_CALL)
    for call in range(2):
        assert_matches(runner(*(x[call] for x in INPUTS)), [y[call] for y in OUTPUTS])


@pytest.mark.parametrize("on", RUNNERS)
def test_every_release_opens_the_loops_of_format_1(on):
    inputs, outputs = load_io(DATA / "portable" / "loops.io.npz")
    assert_matches(make_runner(on, lt.read(DATA / "portable" / "loops.safetensors"), inputs)(*inputs), outputs)


def test_tensorrt_builds_every_op():
    """Among them a transposed convolution with both a stride and a dilation, which TensorRT itself refuses."""
    assert len(lt.build_engine(FORMAT_1, FIRST_CALL)._plan.content) > 1000


def test_every_op_is_in_a_kept_file():
    kept = {type(n.op).__name__ for path in FORMAT_1.parent.glob("*.safetensors") for n in lt.read(path).graph.walk()}
    assert kept == set(SCHEMA_OPS)


def test_the_manual_names_every_op_and_field():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "file-format.md").read_text()))
    fields = {field for each in (lt.Model, Cell, PlanInfo, *SCHEMA_OPS.values()) for field in each.model_fields}
    assert {*SCHEMA_OPS, *fields} - words == {"source_files"}  # which is never saved


def test_saving_again_changes_nothing(tmp_path):
    model = lt.read(FORMAT_1)
    model.save(tmp_path / "again")
    assert lt.read(tmp_path / "again").model_dump() == model.model_dump()


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    path = write(tmp_path / "new.safetensors", {"anything": "else"}, version="2")
    with pytest.raises(lt.Error, match=r"new\.safetensors: this is format 2 .* up to format 1; upgrade"):
        lt.read(path)


@pytest.mark.parametrize("change", [{"type": "Fourier"}, {"new_field": 1}])
def test_what_a_later_release_added_is_never_dropped(tmp_path, change):
    description = description_of(FORMAT_1)
    description["graph"]["nodes"][0]["op"] |= change
    with pytest.raises(lt.Error, match="later release"):
        lt.read(write(tmp_path / "new", description, load_file(FORMAT_1)))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda x: x * np.float32("nan"), "NaN"),
        (lambda x: x[..., :-1].copy(), "shape"),
        (lambda x: x.astype(np.float64), "F64"),
        (lambda x: x.astype(np.int32), "non-float"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, change, said):
    stack_model().save(tmp_path / "good")
    tensors = load_file(tmp_path / "good")
    path = write(tmp_path / "bad", description_of(tmp_path / "good"), tensors | {"1": change(tensors["1"])})
    with pytest.raises(lt.Error, match=said):
        lt.read(path)


def test_damaged_bytes_never_give_another_model(tmp_path):
    model, path = stack_model(), tmp_path / "model"
    model.save(path)
    content, refused = path.read_bytes(), 0
    for seed in range(3 * ROUNDS):
        path.write_bytes(mutated_bytes(random.Random(seed), content))
        try:
            assert lt.read(path).model_dump() == model.model_dump(), seed
        except lt.Error:
            refused += 1
    assert refused > 2 * ROUNDS


def test_a_changed_graph_is_refused_or_runs_as_it_declares(tmp_path):
    description, tensors, ran = description_of(FORMAT_1), load_file(FORMAT_1), 0
    sizes = {"batch": 2, "time": 7}
    for seed in range(ROUNDS):
        with suppress(lt.Error):
            model = lt.read(write(tmp_path / "model", mutated_json(random.Random(seed), description), tensors))
            fixed = with_sizes(model, sizes)
            if max(math.prod(n for n in each.shape if isinstance(n, int)) for each in fixed.types().values()) < 10**5:
                shapes = [y.shape for y in lt.reference(model)(*FIRST_CALL)]
                assert shapes == [port.shape for port in fixed.output_ports()][: len(shapes)], seed
                ran += 1
    assert ran > ROUNDS // 10


def chain(shape, ops, dtype="float32", arity=1):
    """A model in which each op takes the result of the one before."""
    nodes = [{"op": op, "inputs": [i] * arity, "outputs": [i + 1]} for i, op in enumerate(ops)]
    inputs = [{"name": "x", "value": 0, "dtype": dtype, "shape": shape}]
    return {
        "graph": {"inputs": inputs, "nodes": nodes, "outputs": [len(ops)]},
        "outputs": [{"name": "y", "dtype": dtype}],
    }


def nested(form, depth):
    return "time" if not depth else form.format(nested(form, depth - 1), depth)


def padded_by(size):
    return chain(["batch", "time"], [{"type": "Pad", "axis": 1, "before": size, "after": 0}])


def constants(count):
    nodes = [{"op": {"type": "Constant", "value": "0"}, "inputs": [], "outputs": [i + 1]} for i in range(count)]
    model = chain([1], [])
    model["graph"]["nodes"] = nodes
    return model


POOL = {"type": "Pool", "function": "max", "window": [2], "strides": [3], "pads": [["time // batch", 0]]}
# A small file -> what is said of it. None if it is a valid model, which must then be read quickly.
BOMBS = {
    "terms": (padded_by(" * ".join(f"(a{i} + b{i})" for i in range(60))), "over the limit"),
    "power": (padded_by(" * ".join(["(batch + time + 1)"] * 400)), "over the limit"),
    "long division": (padded_by(f"({' * '.join(['a'] * 500)}) // (a + b + c + d)"), "over the limit"),
    "nested minimum": (padded_by(nested("min({0} - batch, {1} * time)", 60)), None),
    "nested quotient": (padded_by(nested("({0} + {1}) // batch", 60)), None),
    "deep brackets": (padded_by("(" * 4000 + "time" + ")" * 4000), "damaged"),
    "huge factor": (padded_by(f"{10**400} * time"), "damaged"),
    "huge number": (padded_by(10**400), "64 bits"),
    "doubling rank": (chain([1, 1], [{"type": "Gather"}] * 60, "int32", arity=2), "rank of a tensor"),
    "doubling size": (chain([1], [{"type": "Concat", "axis": 0}] * 60, arity=2), "size in bytes"),
    "growing size": (chain(["batch", 1, "time"], [POOL] * 900), "over the limit|damaged"),
    "broadcast": (chain([1], [{"type": "Broadcast", "shape": [10**6, 10**6]}]), "size in bytes"),
    "negative size": (chain([6], [{"type": "Reshape", "shape": [-2, -3]}]), r"shape \(-2, -3\)"),
    "shared tensor": (constants(5000), "named twice"),
}
READ_EACH = """
import sys, time
import lstmtrt_direct as lt
for path in sys.argv[1:]:
    start = time.process_time()
    try:
        said = "read" if lt.read(path) else ""
    except lt.Error as error:
        said = ascii(str(error)[-300:])
    print(time.process_time() - start, said)
"""


@pytest.fixture(scope="module")
def capped_reads(tmp_path_factory):
    folder, tensors = tmp_path_factory.mktemp("bombs"), {"0": np.zeros(100_000, np.float32)}
    paths = [write(folder / str(i), description, tensors) for i, (description, _) in enumerate(BOMBS.values())]
    return dict(zip(BOMBS, run_capped(READ_EACH, *paths), strict=True))


@pytest.mark.parametrize("name", BOMBS)
def test_a_small_file_takes_little_time_and_memory(capped_reads, name):
    seconds, said = capped_reads[name].split(" ", 1)
    assert re.search(BOMBS[name][1] or "^read$", said)
    assert float(seconds) < 5
