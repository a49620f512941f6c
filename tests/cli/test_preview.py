"""`preview` draws targets, and takes a user's chain."""

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.cli.chains import chain_for, step_names
from feedline.cli.overlays import overlaid
from tests.support.annotated import save_picture, save_text, voc_xml


def test_targets_are_drawn_where_they_lie():
    black, mask = Image.new("RGB", (80, 40)), np.zeros((20, 40), np.uint8)
    mask[2:6, 30:38] = 3
    row = {
        "mask": mask,
        "boxes": np.array([[4, 8, 20, 16]]),
        "keypoints": np.array([[[30, 15, 2], [10, 3, 0]]]),
    }
    for name, expected in {
        "mask": (60, 4, 76, 12),
        "boxes": (8, 16, 40, 32),
        "keypoints": (59, 29, 62, 32),
    }.items():
        assert overlaid(black.copy(), mask.shape, row, {name: name}, None).getbbox() == expected


@pytest.mark.parametrize("chain", ["yolo --size 32", "own.py:make", "T.RandomIoUCrop(),T.Letterbox(32)"])
def test_a_sheet_shows_boxes_in_colour(feedline, tmp_path, chain):
    for name in "abcd":
        save_picture(tmp_path / f"grey/JPEGImages/{name}.png")
        save_text(tmp_path / f"grey/Annotations/{name}.xml", voc_xml([("cell", [4, 2, 12, 8])]))
    save_text(
        tmp_path / "own.py", "from feedline import transforms as T\ndef make(): return [T.RandomRot90()]"
    )
    result = feedline(f"preview grey -o a.png --preset {chain}")
    assert result.code == 0, result
    sheet = np.asarray(Image.open(tmp_path / "a.png")).astype(int)
    assert (sheet[..., 0] - sheet[..., 2] > 150).sum() > 1000


def test_steps_have_the_names_that_users_know():
    dataset = fl.from_arrays(image=np.zeros((2, 8, 8, 3), np.uint8), label=[0, 1])
    assert step_names(chain_for(dataset, "deit", None)).endswith("RandomErasing, MixUp or CutMix")
    with pytest.raises(ValueError, match="is no preset"):
        chain_for(dataset, "T.Resise(3)", None)
