"""A small CRNN that reads a line of digits from an image 16 pixels high and of any width.

`make()` gives the trained module, so `weights/ocr_crnn.py:make` is a source for every command.
Run this file to train it again on synthetic images, which rewrites ocr_crnn.pt and ocr_crnn.io.npz.
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn

WEIGHTS = Path(__file__).with_suffix(".pt")
HEIGHT = 16
BLANK = 10  # the CTC blank; classes 0 to 9 are the digits
# Five rows of three pixels to a digit, each row as an octal digit.
GLYPHS = ["75557", "26227", "71747", "71717", "55711", "74717", "74757", "71222", "75757", "75717"]


class CRNN(nn.Module):
    """(batch, 1, 16, width) -> log-probabilities (width // 4, batch, 11)"""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2),
            nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2),
            nn.Conv2d(32, 32, (4, 1)), nn.ReLU(),
        )  # fmt: skip
        self.rnn = nn.LSTM(32, 32, bidirectional=True)
        self.classify = nn.Linear(64, BLANK + 1)

    def forward(self, image):
        columns = self.features(image).squeeze(2).permute(2, 0, 1)
        return self.classify(self.rnn(columns)[0]).log_softmax(2)


def make():
    model = CRNN()
    model.load_state_dict(torch.load(WEIGHTS, weights_only=True))
    return model.eval()


def render(text, width, rng):
    """A noisy image (1, 16, width) of a string of digits, which needs 12 pixels of width to a digit."""
    image = np.zeros((HEIGHT, width), np.float32)
    left = rng.integers(width - 12 * len(text) + 1)
    for digit in text:
        glyph = np.array([[int(row) >> shift & 1 for shift in (2, 1, 0)] for row in GLYPHS[int(digit)]])
        high, wide = rng.integers(10, 15), rng.integers(6, 10)
        top, left = rng.integers(HEIGHT - high + 1), left + rng.integers(1, 4)
        image[top : top + high, left : left + wide] = glyph[np.arange(high) * 5 // high][:, np.arange(wide) * 3 // wide]
        left += wide
    return (image * rng.uniform(0.6, 1) + rng.normal(0, 0.12, image.shape)).astype(np.float32)[None]


def draw(count, width, rng):
    """Random images (count, 1, 16, width) and their texts."""
    texts = ["".join(map(str, rng.integers(10, size=rng.integers(1, width // 12 + 1)))) for _ in range(count)]
    return np.stack([render(text, width, rng) for text in texts]), texts


def decode(log_probs):
    """The text of each image, by greedy CTC decoding."""
    best = np.asarray(log_probs).argmax(2).T
    return ["".join(str(now) for now, last in zip(row, [BLANK, *row]) if now not in (last, BLANK)) for row in best]


def train(rng, steps=900):
    model = CRNN()
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for _ in range(steps):
        images, texts = draw(16, rng.integers(24, 80), rng)
        log_probs = model(torch.from_numpy(images))
        labels = torch.tensor([int(digit) for digit in "".join(texts)])
        loss = nn.functional.ctc_loss(log_probs, labels, [len(log_probs)] * 16, list(map(len, texts)), BLANK)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return model.eval()


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    generator = np.random.default_rng(0)
    trained = train(generator)
    torch.save(trained.state_dict(), WEIGHTS)
    with torch.no_grad():
        for test_width in (48, 96, 256):
            x, truth = draw(200, test_width, generator)
            right = np.mean([a == b for a, b in zip(decode(trained(torch.from_numpy(x))), truth)])
            print(f"width {test_width}: {right:.1%} of 200 new lines read without a mistake")
        x, _ = draw(4, 96, generator)
        np.savez_compressed(WEIGHTS.with_suffix(".io.npz"), in_0=x, out_0=trained(torch.from_numpy(x)).numpy())
