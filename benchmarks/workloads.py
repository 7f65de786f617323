"""The models that are timed."""

from typing import NamedTuple

import torch
from torch import nn


class Shape(NamedTuple):
    steps: int
    batch: int
    input: int
    hidden: int
    layers: int
    directions: int
    cell: type = nn.LSTM


SHAPES = {
    "tracker": Shape(10, 1, 13, 32, 2, 1),
    "ocr-small": Shape(16, 10, 64, 32, 1, 2),
    "encoder": Shape(33, 1, 512, 512, 1, 1),
    "encoder-batch": Shape(33, 32, 512, 512, 1, 1),
    "crnn": Shape(64, 16, 512, 256, 2, 2),
    "deep": Shape(100, 1, 128, 128, 4, 1),
    "speech": Shape(50, 32, 256, 256, 3, 1),
    "sensor": Shape(100, 1, 64, 64, 1, 1),
    "tagger": Shape(60, 32, 293, 128, 2, 2),
    "diarise": Shape(589, 32, 60, 128, 4, 2),
    "basecall": Shape(400, 256, 384, 384, 1, 1),
    "unmix": Shape(500, 1, 512, 256, 3, 2),
    "gru-pitch": Shape(512, 1, 384, 256, 1, 2, nn.GRU),
    "gru-small": Shape(200, 4, 42, 96, 1, 1, nn.GRU),
    "wide": Shape(100, 64, 1024, 1024, 2, 1),
    "odd": Shape(80, 20, 50, 100, 1, 2),
}
WHOLE_CRNN = "whole CRNN"


class Stack(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.layers = shape.cell(shape.input, shape.hidden, shape.layers, bidirectional=shape.directions == 2)

    def forward(self, x):
        return self.layers(x)[0]


class Crnn(nn.Module):
    """Reads 32-pixel lines: five convolutions, two bidirectional layers of 256 and 37 classes."""

    def __init__(self):
        super().__init__()
        layers, channels = [], 1
        for width, pool in ((64, 2), (128, 2), (256, (2, 1)), (256, (2, 1)), (512, (2, 1))):
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(pool)]
            channels = width
        self.features = nn.Sequential(*layers)
        self.lstm, self.classes = nn.LSTM(channels, 256, 2, bidirectional=True), nn.Linear(512, 37)

    def forward(self, image):
        return self.classes(self.lstm(self.features(image).squeeze(2).permute(2, 0, 1))[0])


def workload(name):
    """A module with seeded weights, and the shape of its input."""
    torch.manual_seed(0)
    module, shape = (Crnn(), (16, 1, 32, 256)) if name == WHOLE_CRNN else (Stack(SHAPES[name]), SHAPES[name][:3])
    for weights in module.parameters():
        if weights.ndim > 1:  # PyTorch's own are so small that deep models output little but their biases
            nn.init.normal_(weights, std=weights[0].numel() ** -0.5)
    return module.eval().requires_grad_(False), shape
