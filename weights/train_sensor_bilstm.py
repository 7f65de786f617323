"""Train the quick start's sample, which tells four machine states apart from 50 steps of three synthetic sensors.

Needs TensorFlow and tf_keras. Writes sensor_bilstm.h5, and Keras's own outputs in sensor_bilstm.io.npz, beside itself.
"""

from pathlib import Path

import numpy as np
import tf_keras as keras

STEPS, SENSORS = 50, 3
STATES = ("healthy", "unbalanced", "knocking", "drifting")


def recordings(rng, count):
    """A noisy rotation, to which each fault adds its own signature."""
    state = rng.integers(len(STATES), size=count)
    time = np.arange(STEPS)[None, :, None]
    angle = rng.uniform(0.25, 0.45, (count, 1, 1)) * time + rng.uniform(0, 2 * np.pi, (count, 1, SENSORS))
    knocks = (time + rng.integers(12, size=(count, 1, 1))) % 12 == 0
    drift = rng.choice([-1, 1], (count, 1, SENSORS)) * time / STEPS
    signatures = np.stack(np.broadcast_arrays(0.0, 0.6 * np.sin(3 * angle), 1.5 * knocks, drift))
    x = np.sin(angle) + signatures[state, np.arange(count)] + rng.normal(0, 0.2, angle.shape)
    return x.astype("float32"), state


def main():
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    model = keras.Sequential(
        [
            keras.Input((STEPS, SENSORS), name="sensors"),
            keras.layers.Bidirectional(keras.layers.LSTM(32, recurrent_activation="hard_sigmoid"), name="bilstm"),
            keras.layers.Dense(len(STATES), activation="softmax", name="state"),
        ]
    )
    model.compile(keras.optimizers.Adam(1e-2, clipnorm=1.0), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(*recordings(rng, 4096), batch_size=128, epochs=10, verbose=2)
    x, state = recordings(rng, 1000)
    print(f"accuracy on 1000 new recordings: {model.evaluate(x, state, batch_size=1000, verbose=0)[1]:.1%}")

    folder = Path(__file__).parent
    model.save(folder / "sensor_bilstm.h5", include_optimizer=False)
    np.savez(folder / "sensor_bilstm.io.npz", in_0=x[:8], out_0=model.predict_on_batch(x[:8]))


if __name__ == "__main__":
    main()
