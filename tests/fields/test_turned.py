"""Targets stay on an image that EXIF turns, in every epoch and behind every view of a data set."""

import numpy as np
import pytest
from PIL import Image, ImageOps

import feedline as fl
from feedline import transforms as T
from tests.support.annotated import BOX, HEIGHT, WIDTH, box_of, save_coco, save_picture


@pytest.fixture
def turned(tmp_path):
    """A picture in each orientation, whose box, polygon and mask were drawn on the stored pixels."""
    images, objects = [], []
    for turn in range(1, 9):
        save_picture(tmp_path / f"{turn}.jpg", turn)
        images.append({"id": turn, "file_name": f"{turn}.jpg", "height": HEIGHT, "width": WIDTH})
        outline = [[4, 2, 12, 2, 12, 8, 4, 8]]
        objects.append({"image_id": turn, "category_id": 3, "bbox": [4, 2, 8, 6], "segmentation": outline})
    dataset = fl.read.coco(save_coco(tmp_path / "a.json", images, objects), masks=True)
    return dataset.with_column("mask", fl.Masks([save_picture(tmp_path / "mask.png", mode="L")] * 8))


@pytest.mark.parametrize("view", [lambda data: data, lambda data: fl.concat([data, data.subset([5, 2])])])
def test_boxes_and_masks_are_turned_with_their_image(turned, view):
    chain = [T.RandomHorizontalFlip(), T.Letterbox(24, fill=0)]
    loader = fl.Loader(view(turned), 4, transform=chain, seed=0)
    for batch in [*loader, *loader]:
        for image, boxes, masks, mask in zip(batch.image, batch.boxes, batch.masks, batch.mask, strict=True):
            assert box_of(image[0]) == boxes[0].tolist() == box_of(masks[0]) == box_of(mask)


def test_a_mask_of_the_upright_picture_is_left_as_it_is(tmp_path):
    path = save_picture(tmp_path / "a.jpg", 6)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(path)))[None]
    columns = {"mask": fl.Masks(upright[..., 0]), "again": fl.Images([path], follows=True)}
    image, mask, again = next(iter(fl.Loader(fl.from_arrays(image=fl.Images([path]), **columns), 1)))
    assert box_of(image[0, 0]) == box_of(mask[0]) == box_of(again[0, 0]) != BOX


def test_labels_are_dropped_with_boxes_that_were_not_asked_for(turned):
    right_half = T.Pad((-12, 0, 0, 0))
    loader = fl.Loader(
        turned.subset([0, 1]), 2, shuffle=False, transform=right_half, columns=["image", "labels"]
    )
    assert next(iter(loader)).labels.tolist() == [[-100], [3]]
