import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.tensorflow import cases
from tests.seq2seq_cases import unpack
from tests.support import ROOT
from translators.tf1_seq2seq import main

pytest.importorskip("tensorflow")
SAMPLE = ROOT / "weights" / "reverse_seq2seq"


def test_the_sample_is_verified_and_built(tmp_path):
    plan = tmp_path / "reverse.plan"
    assert main([str(SAMPLE), str(plan), "--io", str(SAMPLE / "io.npz"), "--max-source-length", "8"]) == 0
    assert "time=1..8" in repr(lt.load_engine(plan))


def test_a_training_graph_with_the_wrong_start_token_gets_no_plan(tmp_path):
    source, plan = unpack("gru_training_beam", tmp_path).source, tmp_path / "beam.plan"
    with np.load(source.with_name("io.npz")) as io:
        np.savez(tmp_path / "few.npz", **{name: array[:8] for name, array in io.items()})
    facts = ["--start-token=5", "--end-token=2", "--max-length=9", "--beam-width=3", "--length-penalty=0.8"]
    assert main([str(source), str(plan), "--io", str(tmp_path / "few.npz"), *facts]) == 1
    assert not plan.exists()


def test_a_legacy_training_graph_is_migrated_with_any_fact(tmp_path, capsys):
    source, plan = str(cases.unpack("legacy_feeding_back", tmp_path).source), tmp_path / "chat.plan"
    assert main([source, str(plan), "--start-token=1", "--set", "end_token=2", "--set", "forget_bias=0"]) == 2
    assert "forget_bias=0.0 contradicts the graph" in capsys.readouterr().err
    assert main([source, str(plan), "--start-token=1", "--set", "end_token=2", "--set", "dropout=False"]) == 0
    assert "TensorFlow 2" in capsys.readouterr().out and plan.exists()
