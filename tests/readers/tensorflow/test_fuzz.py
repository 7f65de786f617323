"""Damaged files give an Error or a model, and nothing else. LSTMTRT_FUZZ_ROUNDS sets how many are tried."""

import random
from contextlib import suppress

import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.readers.tensorflow import list_candidates
from lstmtrt_direct.readers.tensorflow.ops import TRANSLATORS
from tests.fuzzing import ROUNDS, mutated_bytes
from tests.readers.tensorflow.cases import edit_graph

ODD_NUMBERS = [0, 1, -1, 2, 3, 7, -5, 2**31 - 1, -(2**31)]
OPS = [*sorted(TRANSLATORS), "Merge", "Switch", "Enter", "Exit", "NextIteration", "LoopCond", "Placeholder"]


def attempt(found, rng):
    with suppress(lt.Error):
        found.read(**rng.choice([{}, {"example_inputs": found.inputs}, {"inputs": None, "outputs": None}]))
    if rng.random() < 0.2:
        with suppress(lt.Error):
            list_candidates(found.source)


@pytest.mark.filterwarnings("ignore::lstmtrt_direct._errors.AssumptionWarning")
@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("saver_with_other_names", "model.ckpt.meta"),
        ("saver_with_other_names", "model.ckpt.index"),
        ("saver_with_other_names", "model.ckpt.data-00000-of-00001"),
        ("loop_layer_norm", "model.ckpt"),
        ("loop_gru_and_rnn", "saved_model/saved_model.pb"),
        ("fused_both_ways", "graph.pb"),
        ("text_format", "graph.pb"),
    ],
)
def test_mutated_bytes(case, tmp_path, name, file):
    found, path, rng = case(name), tmp_path / file, random.Random(file)
    content = path.read_bytes()
    for _ in range(ROUNDS // 5):
        path.write_bytes(mutated_bytes(rng, content))
        attempt(found, rng)


def mutate(rng, nodes):
    """A change that leaves a valid protobuf, which changes of bytes seldom do."""
    kinds = sorted({node.op for node in nodes.values()})
    kind = rng.choice(kinds + ["Const"] * (len(kinds) // 4))
    node = rng.choice([node for node in nodes.values() if node.op == kind])
    choice = rng.randrange(6)
    if kind == "Const" and choice:
        tensor = node.attr["value"].tensor
        tensor.ClearField("tensor_content")
        tensor.int_val[:] = tensor.float_val[:] = [rng.choice(ODD_NUMBERS)]
    elif choice == 1 and node.input:
        node.input[rng.randrange(len(node.input))] = rng.choice(list(nodes)) + rng.choice(["", "", ":1", ":9"])
    elif choice == 2 and node.input:
        node.input[:] = rng.sample(list(node.input), rng.randint(len(node.input) - 1, len(node.input)))
    elif choice == 3 and node.attr:
        del node.attr[rng.choice(sorted(node.attr))]
    elif choice == 4 and node.attr:
        node.attr[rng.choice(sorted(node.attr))].i = rng.choice(ODD_NUMBERS)
    else:
        node.op = rng.choice(OPS)


@pytest.mark.parametrize(
    "name",
    ["loop_lstm_options", "cnn_bilstm", "fused_both_ways", "baked_zero_state", "greedy_frozen_with_start_input",
     "beam_baked_batch", "taught_batch_from_targets", "unrolled_square_head", "slices"],
)  # fmt: skip
def test_mutated_graphs(case, tmp_path, name):
    found, rng = case(name), random.Random(name)
    (path,) = [*tmp_path.glob("*.meta"), *tmp_path.glob("*.pb")]
    content = path.read_bytes()
    for _ in range(ROUNDS // 10):
        path.write_bytes(content)
        edit_graph(path, lambda nodes: mutate(rng, nodes))
        attempt(found, rng)
