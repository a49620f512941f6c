"""Folders of images and of masks."""

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.read.audit import target_problems
from tests.support.annotated import box_of, save_picture


def test_real_files(real_data):
    membrane = fl.read.pairs(real_data / "masks/membrane/image", real_data / "masks/membrane/label")
    assert len(membrane) == 5 and (membrane[0].mask == 0).sum() == 57_492
    for split, total in [("train2017", 610_932_266), ("val2017", 268_744_165)]:
        dataset = fl.read.pairs(real_data / "yolo/images" / split, real_data / "masks/coco_semantic" / split)
        assert sum(int(row.mask.sum()) for row in dataset.select("mask")) == total


@pytest.mark.parametrize(
    ("image", "mask", "arguments"),
    [
        ("x/{}.jpg", "y/{}.png", ("x", "y")),
        ("x/{}.jpg", "y/{}_mask.gif", ("x", "y")),
        ("x/{}.jpg", "y/{}_mask.gif", ("x", "y/{}_mask.gif")),
        ("x/{}.JPG", "x/{}.png", ("x/*.jpg", "x/*.png")),
        ("x/{}.png", "x/{}_m.png", ("x", "x/{}_m.png")),
        ("x/ulm/{}_leftImg8bit.png", "y/ulm/{}_gtFine_labelIds.png", ("x", "y")),
        ("{0}/x/{0}.png", "{0}/y/m.png", ("{}/x/{}.png", "{}/y/*.png")),
    ],
)
def test_files_are_matched_by_name(tmp_path, image, mask, arguments):
    for name, box in {"1": [0, 0, 8, 8], "10": [8, 0, 16, 8], "1_a": [8, 8, 16, 16]}.items():
        save_picture(tmp_path / image.format(name), box=box)
        save_picture(tmp_path / mask.format(name), box=box, mode="L")
    dataset = fl.read.pairs(*(tmp_path / each for each in arguments))
    assert len(dataset) == 3
    assert all(box_of(row.image[..., 0]) == box_of(row.mask) for row in dataset)


def test_lonely_files_and_misfits(tmp_path):
    for name in "ab":
        save_picture(tmp_path / f"x/{name}.jpg")
    Image.new("L", (5, 4)).save(save_picture(tmp_path / "y/a.png"))
    with pytest.raises(fl.DataError, match=r"1 of the 2 images in .* have no mask in .*: b\.jpg"):
        fl.read.pairs(tmp_path / "x", tmp_path / "y")
    dataset = fl.read.pairs(tmp_path / "x", tmp_path / "y", missing="drop")
    assert target_problems(dataset, np.array([0]))[0][1].endswith("its mask is 5 x 4, but it is 24 x 16")
