"""What becomes of the targets that users' functions return beside an image."""

import numpy as np
import pytest
import torch
from PIL import Image

import feedline as fl
from feedline import transforms as T

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
PICTURE, IDS = Image.fromarray(PIXELS), PIXELS[..., 0] // 64
FLIP = T.RandomHorizontalFlip(1)


def batch_of(data, transform=FLIP, **options):
    return next(iter(fl.Loader(data, len(data), transform=transform, **options)))


@pytest.mark.parametrize(
    ("name", "plane"),
    [
        ("label", Image.fromarray(IDS)),
        ("label", IDS),
        ("depth", Image.fromarray(IDS.astype(np.float32))),
        ("edges", torch.tensor(IDS[None])),
    ],
)
def test_a_plane_beside_the_image_follows_it(name, plane):
    mapped = fl.from_arrays(image=PIXELS[None]).map(lambda row: {name: plane})
    for data in (fl.from_source([{name: plane, "image": PICTURE}]), mapped):
        assert batch_of(data)[name].tolist() == [IDS[:, ::-1].tolist()]


def test_second_pictures_follow_or_are_pointed_out():
    items, crop = [{"low": PICTURE, "high": PICTURE}] * 8, T.RandomCrop(3)
    with pytest.warns(UserWarning, match=r"follows=\['high'\]"):
        fl.from_source(items)
    assert np.array_equal(*batch_of(fl.from_source(items, follows=["high"]), crop, seed=0))
    assert not np.array_equal(*batch_of(fl.from_source(items, follows=[]), crop, seed=0))
    assert np.array_equal(*batch_of(fl.from_source([{"image": PIXELS, "target": PIXELS}] * 8), crop, seed=0))
    with pytest.raises(ValueError, match="follows must name pictures"):
        fl.from_source(items, follows=["sharp"])


def test_keypoints_follow_unless_they_are_fractions():
    def source(points):
        return fl.from_source([(PICTURE, {"keypoints": points})])

    assert batch_of(source([[[1, 2, 1]]])).keypoints.tolist() == [[[[6, 2, 1]]]]
    assert batch_of(source([[0.5, 0.25]]), None).keypoints.tolist() == [[[0.5, 0.25]]]
    assert source([[0.5, 0.25]]).source("keypoints").column.kind == "values"


@pytest.mark.parametrize("box", [[5, 4, 2, 1], [0.1, 0.1, 0.5, 0.5], [1, 1, np.nan, 3]])
def test_boxes_that_are_not_corners_in_pixels_fail_their_row(box):
    with pytest.raises(fl.DataError, match=r"row 0.*left, top, right and bottom"):
        batch_of(fl.from_source([(PICTURE, {"boxes": [box]})]))


def test_a_function_that_resizes_the_image_must_return_its_boxes():
    data = fl.from_arrays(image=PIXELS[None], boxes=fl.Boxes([[[0, 0, 4, 4]]]))
    with pytest.raises(ValueError, match=r"does not return \['boxes'\]"):
        data.map(lambda row: {"image": row["image"][::2, ::2]})
    halved = data.map(lambda row: {"image": row["image"][::2, ::2], "boxes": row["boxes"] / 2})
    assert batch_of(halved).boxes.tolist() == [[[2, 0, 4, 2]]]


def test_rows_without_objects_or_that_fail_do_not_decide_the_columns():
    def item(count):
        boxes = [[0, 0, 2, 2], [5, 0, 8, 2]][:count]
        targets = {"boxes": boxes, "labels": [3, 4][:count], "score": [0.5, 0.25][:count]}
        return PICTURE, {name: torch.tensor(values) for name, values in targets.items()}

    batch = batch_of(fl.from_source([None, item(0), item(2)]), T.Pad((-4, 0, 0, 0)), on_error="skip")
    assert batch.labels.dtype == np.int64 and batch.labels.tolist() == [[-100], [4]]
    assert batch.score.tolist() == [[0], [0.25]]


def test_names_are_dropped_with_their_boxes():
    data = fl.from_arrays(
        image=np.stack([PIXELS] * 2),
        boxes=fl.Boxes([[[0, 0, 2, 2], [5, 0, 8, 2]], []]),
        labels=[["cat", "dog"], []],
        captions=[["one", "two"], ["three"]],
    ).map(lambda row: {"phrases": [f"a {name}" for name in row["labels"]]})
    _, (target, empty) = batch_of(data, T.Pad((-4, 0, 0, 0)), collate="list")
    assert list(target["labels"]) == ["dog"] and list(target["phrases"]) == ["a dog"]
    assert target["captions"] == ["one", "two"] and not len(empty["labels"])
    assert batch_of(data, T.Pad((-4, 0, 0, 0))).labels.tolist() == [["dog"], [""]]
