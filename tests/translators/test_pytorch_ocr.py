import pytest

import lstmtrt_direct as lt
from tests.support import ROOT
from translators.pytorch_ocr import main

pytest.importorskip("torch")

FIXES_THE_WIDTH = """
import torch

class Columns(torch.nn.LSTM):
    def forward(self, image):
        return super().forward(image[:, 0].permute(2, 0, 1) * {8: 2.0}[image.size(3)])[0]

def make():
    return Columns(32, 4)
"""


def test_the_sample_is_verified_and_built(tmp_path):
    plan = tmp_path / "ocr.plan"
    assert main([f"{ROOT}/weights/ocr_crnn.py:make", str(plan), "--height", "16", "--widths", "8", "48", "101"]) == 0
    assert "time=8..101" in repr(lt.load_engine(plan))


def test_a_model_that_fixes_the_width_gets_no_plan(tmp_path):
    (tmp_path / "model.py").write_text(FIXES_THE_WIDTH)
    with pytest.raises(lt.Error, match=r"axis 3 of 'image', fixed at 8 \(model\.py:6"):
        main([f"{tmp_path}/model.py:make", str(tmp_path / "ocr.plan"), "--widths", "4", "8", "16"])
    assert not (tmp_path / "ocr.plan").exists()
