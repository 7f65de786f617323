"""`verify` runs the translated part of a TensorFlow graph as the source."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.check.frameworks import source_runner
from lstmtrt_direct.check.frameworks.runner import CannotRun
from lstmtrt_direct.readers.tensorflow.ops import TRANSLATORS
from tests import seq2seq_cases
from tests.readers.tensorflow.cases import edit_graph, unpack
from tests.seq2seq_cases import assert_matches_padded

pytest.importorskip("tensorflow")


def run_source(found, **changes):
    runner = source_runner(found.source, None, {**found.options, **changes})
    return runner, runner.run([found.inputs])[0]
