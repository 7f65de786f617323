"""Wrote format1.tar.xz with release 0.1, and format2.tar.xz with 0.2: a GRU's engine, and PyTorch's outputs.

Both stay as they are, since every release must open them. For a new format, add another: python make.py ARCHIVE
"""

import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import torch

import lstmtrt_direct as lt

torch.manual_seed(0)
gru, x = torch.nn.GRU(2, 3, batch_first=True).requires_grad_(False), torch.randn(2, 3, 2)
engine = lt.build_engine(lt.read(gru, (x,)), shapes={"batch": 2, "time": (1, 3, 6)}, buckets=(4,), any_gpu=True)
with tempfile.TemporaryDirectory() as folder, tarfile.open(sys.argv[1], "w:xz") as archive:
    engine.save(Path(folder) / "gru.plan")
    np.savez(Path(folder) / "io.npz", x=x, y=gru(x)[0], h=gru(x)[1])
    for file in sorted(Path(folder).iterdir()):
        archive.add(file, file.name)
