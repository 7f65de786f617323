"""The layers that prepare images and sound inside a model."""

from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt

from ....schema import Value, arrays
from ....schema.base import NDArray
from ...tensorflow.lone_node import translate_node
from ..call import Context
from ..layer import Simple, expect_rank
from ..table import translates
from .signal import keras_stft

AUGMENTATIONS = (
    "RandomBrightness", "RandomContrast", "RandomFlip", "RandomRotation", "RandomTranslation", "RandomZoom",
)  # fmt: skip


@translates("No effect at inference", *AUGMENTATIONS)
class Augmentation(Simple):
    model_config = ConfigDict(extra="ignore")  # all its settings are for training

    def compute(self, x: Value, context: Context) -> Value:
        return x.cast("float")


@translates("Preprocessing", "Resizing")
class Resizing(Simple):
    height: PositiveInt
    columns: PositiveInt = Field(alias="width")  # a layer has a method of that name
    interpolation: Literal["bilinear", "nearest"] = "bilinear"
    data_format: Literal["channels_last"] = "channels_last"
    crop_to_aspect_ratio: Literal[False] = False
    pad_to_aspect_ratio: Literal[False] = False
    antialias: Literal[False] = False
    fill_mode: Any = None
    fill_value: Any = None

    def compute(self, x: Value, context: Context) -> Value:
        expect_rank(x, 4)
        op = "ResizeBilinear" if self.interpolation == "bilinear" else "ResizeNearestNeighbor"
        size = x.builder.constant([self.height, self.columns])
        return translate_node(op, {"half_pixel_centers": {"b": True}}, [x.cast("float"), size])[0]


@translates("Preprocessing", "MelSpectrogram")
class MelSpectrogram(Simple):
    fft_length: PositiveInt
    sequence_stride: PositiveInt
    sequence_length: PositiveInt
    window: Literal["hann", "hamming", None]
    sampling_rate: PositiveFloat
    num_mel_bins: PositiveInt
    min_freq: float
    max_freq: float
    power_to_db: bool
    top_db: float
    mag_exp: float
    min_power: PositiveFloat
    ref_power: float

    def compute(self, x: Value, context: Context) -> Value:
        real, imag = keras_stft(
            x.cast("float"), self.sequence_length, self.sequence_stride, self.fft_length, self.window
        )
        y = arrays.power(real * real + imag * imag, x.builder.constant(self.mag_exp / 2)) @ self._filters()
        if self.power_to_db:
            reference = max(abs(self.ref_power), self.min_power)
            y = arrays.ELEMENTWISE["log10"](y.binary("max", self.min_power) / reference) * 10
            y = y.binary("max", y.reduce("max", range(y.rank), keep=True) - self.top_db)  # the loudest of the batch
        return y.swap(-1, -2)

    def _filters(self) -> NDArray:
        """Triangles that are evenly spaced on HTK's mel scale. None takes the first bin."""
        bins = np.log1p(np.linspace(0, self.sampling_rate / 2, self.fft_length // 2 + 1) / 700)
        low, high = np.log1p(self.min_freq / 700), np.log1p(self.max_freq / 700)
        edges, step = np.linspace(low, high, self.num_mel_bins + 2, retstep=True)
        return np.where(bins[:, None] > 0, np.maximum(1 - np.abs(bins[:, None] - edges[1:-1]) / step, 0), 0)
