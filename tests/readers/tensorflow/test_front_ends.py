"""Input pipelines, strings and lookup tables. test_graphs.py compares the same cases' outputs with TensorFlow's."""

import ast
import re
import shutil

import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.readers.tensorflow import list_candidates
from tests.seq2seq_cases import assert_matches_padded
from tests.support import as_tuple


def check(model, found):
    assert_matches_padded(as_tuple(lt.reference(model)(*found.inputs)), found.outputs)


@pytest.mark.parametrize(
    ("name", "sentence"),
    [
        ("iterator_and_vocabulary_file", r"behind its IteratorGetNext op: IteratorGetNext:1 int32 \[\?\] is an input"),
        ("iterator_and_vocabulary_file", r"'</s>' was looked up as 2 in .*vocab.txt"),
        ("served_from_text_to_text", r"is text, and was left out; it is made from decoder/transpose_1:0"),
        ("served_from_text_to_text", r"'<s>' was looked up as 1 in .*assets.vocab.txt"),
        ("frozen_examples", r"the parsing of the feature 'words': ParseExample/ParseExample:4 int64 \[\?, 4\]"),
        ("queue_and_phase", r"behind its QueueDequeueManyV2 op: batch:0"),
    ],
)
def test_the_model_says_where_it_was_cut(case, name, sentence):
    assert any(re.search(sentence, note.text) for note in case(name).read().notes)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("words_with_hash_buckets", ["words:0"]),
        ("frozen_examples", ["examples:0"]),
        ("frozen_examples", ["ParseExample/ParseExample:4"]),
        ("served_from_text_to_text", ["text"]),
        ("feature_columns", None),
    ],
)
def test_a_hint_of_inputs_works_when_followed(case, name, inputs):
    found = case(name)
    with pytest.raises(lt.Error, match="Cut off the front end") as refusal:
        found.read(inputs=inputs)
    assert "One more step" not in str(refusal.value)
    check(found.read(inputs=ast.literal_eval(re.search(r"inputs=(\[.*?\])", str(refusal.value))[1])), found)


@pytest.mark.parametrize("name", ["iterator_and_vocabulary_file", "served_from_text_to_text", "frozen_examples"])
def test_the_inputs_that_inspect_lists_work(case, name):
    found = case(name)
    check(found.read(inputs=[each.split()[0] for each in list_candidates(found.source)[0]]), found)


def test_an_output_that_only_names_the_classes_is_left_out(case):
    found = case("frozen_examples")
    check(model := found.read(outputs=["classes", "scores"]), found)
    assert "the output classes:0 is text, and was left out" in [note.text for note in model.notes]


def test_the_tokens_stand_in_for_a_missing_vocabulary(case, tmp_path):
    found = case("iterator_and_vocabulary_file")
    shutil.rmtree(tmp_path / "data")
    wanted = r"data/vocab.txt, is neither there nor beside.*start_token \(the id of '<s>'\)"
    with pytest.raises(lt.Error, match=wanted):
        found.read()
    with pytest.raises(lt.Error, match=r"or state the fact end_token \(the id of '</s>'\)$"):
        found.read(start_token=1)
    check(found.read(start_token=1, end_token=2), found)


def test_a_vocabulary_is_found_beside_the_model_whatever_its_line_ends(case, tmp_path):
    found = case("iterator_and_vocabulary_file")
    (tmp_path / "vocab.txt").write_bytes((tmp_path / "data/vocab.txt").read_bytes().replace(b"\n", b"\r\n"))
    shutil.rmtree(tmp_path / "data")
    check(model := found.read(), found)
    assert str(tmp_path / "vocab.txt") in model.source_files


def test_another_vocabulary_of_the_same_name_is_not_trusted(case, tmp_path):
    found = case("iterator_and_vocabulary_file")
    (tmp_path / "data/vocab.txt").write_text("the\nof\n")
    with pytest.raises(lt.Error, match=r"vocab.txt does not hold '</?s>'"):
        found.read()


def test_a_string_flag_is_named_as_what_switches_dropout(case):
    found = case("queue_and_phase")
    with pytest.raises(lt.Error, match=r"switched on.*feeds=\{.*'phase:0'"):
        found.read(feeds=None)
    with pytest.raises(lt.Error, match="switched on"):
        found.read(feeds={"phase": "train"})
