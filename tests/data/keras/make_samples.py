"""Saves models of tests/readers/keras/zoo.py with the installed Keras, each beside that Keras's own outputs.

    python make_samples.py keras-2.2.4

Each folder needs the Keras that it is named after. Keras 1.2 to 2.3 and tf-1.15 run on Python 3.7 with
TensorFlow 1.15 and h5py 2.10; the others on a current TensorFlow.
"""

import json
import sys
from importlib import import_module
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent.parent / "readers" / "keras"))
zoo = import_module("zoo")

# A name that ends in weights.h5 gets its JSON beside it.
SAMPLES = {
    "keras-1.2.2": "merged_sequentials.h5 images_and_text.weights.h5",
    "keras-2.0.8": "sequential_tagger.h5 recurrent_options.h5 convolutions_1d.h5",
    "keras-2.1.6": "stacked_cells.h5 stacked_cells_with_initial_state.h5",
    "keras-2.2.4": "sequential_tagger.weights.h5 masks_with_initial_state.h5 stacked_cells.h5 stateful.h5 cudnn.h5 "
    "bidirectional_states.h5 characters_in_words.h5 time_distributed.h5",
    "keras-2.3.1": "nested_and_shared.h5 masks_with_initial_state.h5",
    "tf-1.15": "graph_operations.h5 sequential_tagger.h5",
    "tf_keras-2.22": "attention.keras operations.h5 stateful.weights.h5 convolutions_1d.h5",
    "keras-3.3.3": "masked_merges.keras sequential_tagger.keras",
    "keras-3.10.0": "explicit_mask.keras masks_with_initial_state.h5 multi_head_attention.keras",
    "keras-3.16": "sequential_tagger.weights.h5 convolutions_2d.keras activations.keras bidirectional_merges.keras",
}


def cudnn(keras):
    tf = import_module("tensorflow")  # its session must not look for a device for the ops that it never runs
    keras.backend.set_session(tf.Session(config=tf.ConfigProto(graph_options={"place_pruned_graph": True})))
    L, x = keras.layers, keras.layers.Input((None, 5))
    y = L.Bidirectional(L.CuDNNGRU(4, return_sequences=True))(x)
    return zoo.model_of(keras, x, L.CuDNNLSTM(3, return_state=True)(y)), [zoo.floats(2, 6, 5)]


def graph_operations(keras):
    tf, x = import_module("tensorflow"), keras.layers.Input((7, 6))
    y = keras.layers.Dense(6)(x)
    ys = [y[:, -1], y[..., None, 1:5:2], 1 - 2.0 * y, tf.reduce_mean(y, axis=1), tf.concat([x, y], -1), tf.tanh(y)]
    ys += [tf.matmul(x, y, transpose_b=True), tf.squeeze(tf.expand_dims(y, 1), 1), tf.stack([x, y], 2)]
    return zoo.model_of(keras, x, [ys, tf.reshape(y, (-1, 21, 2))]), [zoo.floats(2, 7, 6)]


def merged_sequentials(keras):
    L, Sequential = keras.layers, keras.models.Sequential
    words = Sequential([L.Embedding(11, 3, mask_zero=True), L.Bidirectional(L.LSTM(2, return_sequences=True))])
    words.add(L.GRU(3, go_backwards=True))
    frames = Sequential([L.Convolution1D(3, 2, border_mode="same", input_shape=(7, 5)), L.MaxPooling1D()])
    for layer in (L.BatchNormalization(), L.TimeDistributedDense(2), L.LSTM(3, consume_less="gpu"), L.Dropout(0.5)):
        frames.add(layer)
    model = Sequential([L.Merge([words, frames], mode="concat"), L.Dense(2, activation="softmax")])
    return model, [zoo.tokens(), zoo.floats(4, 7, 5)]


def images_and_text(keras):
    L, image, frames = keras.layers, keras.layers.Input((2, 5, 4)), keras.layers.Input((7, 5))
    seen = L.Flatten()(L.MaxPooling2D(dim_ordering="th")(L.Convolution2D(3, 2, 3, dim_ordering="th")(image)))
    heard = L.SimpleRNN(6)(L.Masking()(frames))
    outputs = [L.merge([seen, heard], mode=mode) for mode in ("mul", "dot")]
    return keras.models.Model([image, frames], outputs), [zoo.floats(4, 2, 5, 4), zoo.padded(zoo.floats(4, 7, 5))]


def with_names_of_tensorflow_0():
    """Keras 1 was written for them."""
    tf = import_module("tensorflow")
    tf.pack, tf.unpack, tf.select, tf.concat_v2 = tf.stack, tf.unstack, tf.where, tf.concat
    tf.batch_matmul = lambda a, b, adj_x=False, adj_y=False: tf.matmul(
        a, b, adjoint_a=bool(adj_x), adjoint_b=bool(adj_y)
    )
    tf.mul = tf.multiply


def without_cudnn(keras, model, path):
    """CuDNN layers need a GPU, but Keras loads their weights into plain layers."""

    def plain(entry):
        if entry.get("class_name") in ("CuDNNLSTM", "CuDNNGRU"):
            entry["class_name"] = entry["class_name"][len("CuDNN") :]
            entry["config"]["recurrent_activation"] = "sigmoid"
            entry["config"].update({"reset_after": True} if entry["class_name"] == "GRU" else {})
        return entry

    twin = keras.models.model_from_json(json.dumps(json.loads(model.to_json(), object_hook=plain)))
    twin.load_weights(str(path))
    return twin


def main(folder):
    if folder == "keras-1.2.2":
        with_names_of_tensorflow_0()
    keras = import_module("tensorflow").keras if folder == "tf-1.15" else import_module(folder.split("-")[0])
    builders = dict(zoo.ZOO, cudnn=cudnn, graph_operations=graph_operations)
    builders.update(merged_sequentials=merged_sequentials, images_and_text=images_and_text)
    (HERE / folder).mkdir(exist_ok=True)
    for file_name in SAMPLES[folder].split():
        keras.backend.clear_session()
        name, path = file_name.split(".")[0], HERE / folder / file_name
        model, xs = builders[name](keras)
        zoo.randomize(keras, model)
        if file_name.endswith(".weights.h5"):
            model.save_weights(str(path))
            path.with_name(name + ".json").write_text(model.to_json())
        else:
            model.save(str(path))
        ys = zoo.predict(without_cudnn(keras, model, path) if name == "cudnn" else model, xs)
        arrays = {f"{side}_{i}": array for side, group in (("in", xs), ("out", ys)) for i, array in enumerate(group)}
        np.savez_compressed(str(path.with_name(name + ".npz")), **arrays)


if __name__ == "__main__":
    main(sys.argv[1])
