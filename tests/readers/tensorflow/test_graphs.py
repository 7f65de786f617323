"""Every graph against the outputs of the TensorFlow that wrote it."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.readers.tensorflow import supported
from lstmtrt_direct.schema import ops
from tests.readers.tensorflow.cases import all_names, nodes_of, unpack
from tests.seq2seq_cases import assert_matches_padded
from tests.support import RUNNERS, as_tuple, assert_matches, make_runner

REFUSED = {
    "unknown_ops": r"no translation: Digamma \(Digamma, again\)",
    "greedy_mean_over_time": "Mean: Reduce looks along a decoder's time axis",
    "greedy_count_of_steps": "Size looks along a decoder's time axis",
    "greedy_final_state": "decoder/while: of a greedy decoder, only the ids, the logits and the lengths",
    "mask_that_cuts_the_sequence": "SequenceMask/Range: the end of this range is the longest length",
    "feature_columns": "no translation: SparseSegmentMean.*leaves out the feature columns and their embeddings",
    "sampling": "no translation: Multinomial",
    "beam_coverage_penalty": "how it ranks the beams",
}
# The outputs of state_in_a_variable came from another random first state than the one that was saved.
TRANSLATED = [name for name in all_names() if name not in (*REFUSED, "state_in_a_variable")]
# The direction of each Recurrent node. None of these may be left with a CellStep.
LAYERS = {
    "loop_square_projection": ">>", "loop_activations": ">" * 12, "loop_gru_and_rnn": ">" * 6, "loop_layer_norm": ">>",
    "loop_packed_state": ">>>", "loop_wrappers": ">>", "loop_scan_handwritten": ">", "both_ways_stacked": "<<>>",
    "both_ways_no_lengths": "<<>>", "both_ways_unrolled": "<>", "both_ways_reversed_input_only": ">",
    "fused_no_lengths": ">", "fused_both_ways": "<>", "unrolled_lstm_options": ">>", "unrolled_lengths": ">>>>",
    "unrolled_square_head": ">", "unrolled_given_state": ">>", "unrolled_layer_norm_lengths": ">",
    "dropout_everywhere": ">>>", "dropout_with_default": ">", "keras_layers": "<>>>>>", "keras_masking": "<>>>",
    "cnn_bilstm": "<>", "old_0_12_dynamic": ">>>>", "old_0_12_unrolled": ">>>>", "old_1_4_unrolled": ">>>>",
    "old_0_12_both_ways": "<>", "old_1_4_both_ways": "<>",
}  # fmt: skip


def check(model, found, on="reference"):
    got = as_tuple(make_runner(on, model, found.inputs)(*found.inputs))
    (assert_matches_padded if nodes_of(model, ops.Decode) else assert_matches)(got, found.outputs)
    assert [y.dtype for y in got if y.dtype.kind != "f"] == [y.dtype for y in found.outputs if y.dtype.kind != "f"]


@pytest.mark.filterwarnings("ignore:.*(training|is on).*:lstmtrt_direct.AssumptionWarning")
@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("name", TRANSLATED)
def test_outputs_are_tensorflows(case, name, on):
    found = case(name)
    # The reference takes a model read with no examples, and the others one read with examples that hold no data.
    examples = None if on == "reference" else tuple(map(np.ones_like, found.inputs))
    model = found.read(example_inputs=examples)
    check(model, found, on)
    if name in LAYERS:
        directions = sorted("<" if node.op.reverse else ">" for node in nodes_of(model, ops.Recurrent))
        assert ("".join(directions), nodes_of(model, ops.CellStep)) == (LAYERS[name], [])


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_exact_is_refused(case, name):
    with pytest.raises(lt.Error, match=REFUSED[name]):
        case(name).read()


def test_an_unknown_op_inside_a_loop_is_listed_too(tmp_path):
    unpack("unknown_ops", tmp_path)
    graph = tmp_path / "graph.pb"
    graph.write_bytes(graph.read_bytes().replace(b"Atan", b"Acos"))
    with pytest.raises(lt.Error, match=r"Digamma \(Digamma, again\), Acos \(rnn/while/basic_rnn_cell/Acos\)"):
        lt.read(graph)


def test_the_tables_name_real_cases():
    assert {*REFUSED, *LAYERS} <= set(all_names())


@pytest.mark.parametrize("name", ["loop_lstm_options", "unrolled_lstm_options", "old_0_12_dynamic"])
def test_the_forget_bias_and_the_clips_come_from_the_graph(case, name):
    cell = nodes_of(case(name).read(), ops.Recurrent)[0].op.cell
    assert (cell.conventions.forget_bias, cell.cell_clip, cell.projection_clip) == (2.5, 0.7, 0.4)
    assert (cell.conventions.gate_order, cell.projection.shape, cell.peepholes.shape) == ("igfo", (6, 3), (3, 6))
    assert cell.conventions.changes == (
        "a forget bias of 2.5 was read from the graph and folded in",
        "gates were reordered from i, g, f, o to i, f, g, o",
    )


def test_each_cell_has_its_own_forget_bias(case):
    layers = nodes_of(case("loop_block_cells").read(), ops.Recurrent)
    assert [(node.op.cell.conventions.forget_bias, node.op.cell.cell_clip) for node in layers] == [
        (1.5, 0.6),
        (0.0, None),
        (1.0, None),
    ]


def test_a_backward_pass_needs_no_reordering_of_its_sequence(case):
    assert nodes_of(case("both_ways_stacked").read(), ops.GatherAlong) == []


@pytest.mark.parametrize("name", ["loop_other_cell_fixed_time", "loop_other_cell_open_time"])
def test_another_kind_of_cell_is_a_general_loop_and_says_so(case, name):
    model = case(name).read()
    assert [node.op.stops for node in nodes_of(model, ops.Scan)] == [False]
    assert "rnn/while runs as a general loop, because it carries a state" in model.notes[0].text


@pytest.mark.parametrize("name", ["cnn_bilstm", "convolutions_in_time", "attention_pooling", "keras_masking"])
def test_examples_leave_open_axes_open(case, name):
    found = case(name)
    examples = tuple(x[:1, :, :9] if x.ndim == 4 else x[:1, :4] if x.ndim > 1 else x[:1] for x in found.inputs)
    model = found.read(example_inputs=examples)
    assert model.open_axes == ("batch", "time")
    check(model, found)


def test_state_in_a_variable_can_be_made_explicit(case):
    found = case("state_in_a_variable")
    model = found.read(inputs=["x:0", "state:0"], outputs=["output:0", "rnn/while/Exit_3:0"])
    y, state = lt.reference(model)(*found.inputs, np.zeros((3, 3)))
    assert_matches(state, y[:, -1])


def test_the_list_of_what_is_supported_comes_from_the_tables():
    groups = supported()
    assert "LayerNormBasicLSTMCell" in groups["cells"] and "Conv2D" in groups["networks"]
