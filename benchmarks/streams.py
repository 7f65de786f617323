"""Times a pool as it advances many streams of two LSTM layers of 128 by one frame. It needs a GPU."""

from functools import partial

import numpy as np
import torch
from torch import nn

import lstmtrt_direct as lt
from lstmtrt_direct.api.bench.timing import measure

WIDTH, STREAMS = 128, (1, 256, 4096)


class Frames(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(WIDTH, WIDTH, 2, batch_first=True)

    def forward(self, x):
        return self.lstm(x)[0]


def timed(call):
    """The best of three medians, since the host's speed varies."""
    return min(measure(call, torch.cuda.synchronize).median for _ in range(3))


@torch.no_grad()
def main():
    torch.manual_seed(0)
    module, most = Frames().eval(), max(STREAMS)
    model = lt.read(module, (torch.randn(3, 7, WIDTH),))
    engine = lt.build_engine(model, shapes={"batch": (1, 256, most), "time": 1}, streaming=True)
    pool, stream = engine.pool(most), engine.stream()
    frame = torch.randn(1, 1, WIDTH, device="cuda")
    one = timed(partial(stream, frame))
    print(f"{torch.cuda.get_device_name()}; median microseconds. One stream, outside a pool, takes {one:.0f}.\n")
    print("| Streams | CUDA tensors | Times one stream | NumPy arrays |\n|---|---|---|---|")
    for count in STREAMS:
        ids, x = np.random.default_rng(0).permutation(most)[:count], torch.randn(count, 3, WIDTH)
        pool.reset()
        frames = [x[:, time : time + 1].contiguous() for time in range(3)]
        got = torch.cat([pool(ids, each.cuda()) for each in frames], 1)
        torch.testing.assert_close(got.cpu(), module(x), atol=1e-5, rtol=0)
        calls = (partial(pool, ids, each) for each in (frames[0].cuda(), frames[0].numpy()))
        on_device, on_host = map(timed, calls)
        print(f"| {count} | {on_device:.0f} | {on_device / one:.2f} | {on_host:.0f} |")


if __name__ == "__main__":
    main()
