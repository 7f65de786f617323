"""ConvLSTM layers and cells that are called directly, against Keras itself."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.keras import zoo
from tests.support import assert_matches

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


def assert_agrees(keras, model, xs, source=None):
    runner = lt.simulate(lt.read(source or model, check=False), tuple(xs))
    runner(*xs)
    assert_matches(runner(*xs), zoo.predict(model, xs))


@pytest.mark.parametrize(
    ("rank", "options"),
    [
        (1, {"strides": 2, "go_backwards": True, "return_sequences": True, "use_bias": False}),
        (2, {"dilation_rate": 2, "padding": "same", "return_state": True, "activation": "softmax"}),
        (3, {"return_sequences": True}),
    ],
)
def test_conv_lstm(keras, rank, options):
    space = (5, 4, 3)[:rank]
    x = keras.Input((None, *space, 2))
    model = zoo.randomize(keras, keras.Model(x, getattr(keras.layers, f"ConvLSTM{rank}D")(3, 2, **options)(x)))
    assert lt.read(model, check=False).open_axes == ("batch", "time")
    assert_agrees(keras, model, [zoo.floats(2, 3, *space, 2)])


def test_conv_lstm_with_a_mask_in_both_directions(keras):
    x, mask = keras.Input((None, 4, 2)), keras.Input((None,), dtype="bool")
    layer = keras.layers.Bidirectional(keras.layers.ConvLSTM1D(2, 3, padding="same", return_sequences=True))
    model = zoo.randomize(keras, keras.Model([x, mask], layer(x, mask=mask)))
    assert_agrees(keras, model, [zoo.floats(4, 7, 4, 2), zoo.tokens() > 0])


def test_conv_lstm_from_files_with_initial_and_carried_state(keras, tmp_path):
    x = keras.Input((None, 4, 4, 1), batch_size=2)
    y, *state = keras.layers.ConvLSTM2D(2, 3, padding="same", return_sequences=True, return_state=True, stateful=True)(
        x
    )
    model = zoo.randomize(keras, keras.Model(x, keras.layers.ConvLSTM2D(2, 3, padding="same")(y, initial_state=state)))
    runners = []
    for name in ("model.h5", "model.keras"):
        model.save(str(tmp_path / name))
        runners.append(lt.reference(lt.read(tmp_path / name)))
    for frames in np.split(zoo.floats(2, 4, 4, 4, 1), 2, axis=1):
        expected = np.asarray(model(frames))
        for runner in runners:
            assert_matches(runner(frames), expected)


def test_cells_that_are_called_directly(keras, tmp_path):
    L = keras.layers
    x, cell, head = keras.Input((None, 3)), L.LSTMCell(4), L.Dense(3)
    y, *state = L.RNN(cell, return_state=True)(x)
    for _ in range(3):
        y, state = cell(head(y), states=state)
    y, h = zoo.flat(L.GRUCell(4)(y, [state[1]]))
    y, _, _, top = zoo.flat(L.StackedRNNCells([L.LSTMCell(4), L.SimpleRNNCell(4)])(y, [list(state), [h]]))
    model = zoo.randomize(keras, keras.Model(x, [y, top]))
    model.save(str(tmp_path / "model.keras"))
    for source in (model, tmp_path / "model.keras"):
        assert_agrees(keras, model, [zoo.floats(2, 5, 3)], source)
