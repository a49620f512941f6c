"""COCO files give what pycocotools finds in them."""

import json
import pickle

import numpy as np
import pytest
from pycocotools import mask as rle
from pycocotools.coco import COCO

import feedline as fl
from feedline.read.audit import objects_by_class, target_problems
from tests.support.annotated import BOX, HEIGHT, WIDTH, box_of, save_coco, save_picture, save_text

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

IMAGE = {"id": 1, "file_name": "a.jpg", "height": HEIGHT, "width": WIDTH}
OBJECT = {"image_id": 1, "category_id": 3, "bbox": [4, 2, 8, 6], "segmentation": [[4, 2, 12, 2, 12, 8, 4, 8]]}


def one(folder, image=None, annotation=None, orientation=None, **options):
    save_picture(folder / "a.jpg", orientation)
    path = save_coco(folder / "a.json", [IMAGE | (image or {})], [OBJECT | (annotation or {})])
    return fl.read.coco(path, folder, **options)


def test_real_instances(real_data):
    path = real_data / "coco/annotations/instances_train2017.json"
    dataset, reference = fl.read.coco(path, masks=True), COCO(path)
    assert dataset.columns == ("image", "boxes", "labels", "image_id", "iscrowd", "masks")
    pixels = 0
    for row in dataset.select("boxes", "labels", "image_id", "iscrowd", "masks"):
        objects = reference.imgToAnns[row.image_id]
        boxes = np.reshape([each["bbox"] for each in objects], (-1, 2, 2)).cumsum(axis=1).reshape(-1, 4)
        np.testing.assert_allclose(row.boxes, boxes, atol=1e-4)
        assert row.labels.tolist() == [each["category_id"] for each in objects]
        assert row.iscrowd.tolist() == [each["iscrowd"] for each in objects]
        pixels += int(row.masks.sum())
    counts = objects_by_class(dataset)
    assert (len(dataset), sum(counts.values()), len(counts), pixels) == (50, 470, 49, 3_589_505)
    assert dataset.classes[90] == "toothbrush"


def test_real_keypoints_and_captions(real_data):
    folder = real_data / "coco"
    people = fl.read.coco(folder / "annotations/person_keypoints_train2017.json", folder / "train2017")
    points = np.concatenate([row.keypoints for row in people.select("keypoints")])
    assert points.shape == (99, 17, 3) and points[..., 2].any(axis=1).sum() == 57
    assert people.source("keypoints").column.flip.tolist() == [
        0,
        2,
        1,
        4,
        3,
        6,
        5,
        8,
        7,
        10,
        9,
        12,
        11,
        14,
        13,
        16,
        15,
    ]
    captioned = fl.read.coco(folder / "annotations/captions_train2017.json", folder / "train2017")
    assert captioned.columns == ("image", "captions", "image_id")
    assert sum(map(len, captioned.column("captions"))) == 250


def test_every_form_of_outline_gives_the_same_mask(tmp_path):
    expected = np.zeros((HEIGHT, WIDTH), np.uint8)
    expected[2:8, 4:12] = 1
    changes = np.flatnonzero(np.diff(expected.T.ravel())) + 1
    listed = np.diff([0, *changes, expected.size]).tolist()
    packed = rle.encode(np.asfortranarray(expected))["counts"].decode()
    for outline in [{"size": [HEIGHT, WIDTH], "counts": each} for each in (listed, packed)] + [
        OBJECT["segmentation"]
    ]:
        row = one(tmp_path, annotation={"segmentation": outline, "bbox": []}, masks=True)[0]
        np.testing.assert_array_equal(row.masks, [expected])
        assert row.boxes.tolist() == [BOX]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_annotations_of_the_stored_pixels_turn_with_them(tmp_path, orientation):
    row = one(tmp_path, annotation={"keypoints": [4, 2, 2]}, orientation=orientation, masks=True)[0]
    assert row.boxes[0].tolist() == box_of(row.image[..., 0]) == box_of(row.masks[0])
    x, y, _ = row.keypoints[0, 0].astype(int)
    assert row.masks[0, y, x]


def test_annotations_of_the_upright_picture_stay(tmp_path):
    assert one(tmp_path, {"height": WIDTH, "width": HEIGHT}, orientation=6)[0].boxes.tolist() == [BOX]
    assert one(tmp_path, orientation=3, upright=True)[0].boxes.tolist() == [BOX]


def test_an_image_of_another_size_than_stated(tmp_path):
    dataset = one(tmp_path, {"width": 48})
    with pytest.raises(fl.DataError, match=r"a\.jpg.*48 x 16 pixels, but it is 24 x 16"):
        dataset[0]
    assert "48 x 16" in target_problems(dataset, np.array([0]))[0][1]
    assert one(tmp_path, {"width": 48}, check_sizes=False)[0].boxes.tolist() == [BOX]


def test_files_as_tools_write_them(tmp_path):
    save_picture(tmp_path / "a.jpg")
    image = {"id": "1", "file_name": "C:\\upload\\a.jpg", "height": 16.0, "width": "24"}
    drawn_backwards = OBJECT | {"bbox": [12, 8, -8, -6], "category_id": "3", "iscrowd": True}
    path = save_text(
        tmp_path / "_annotations.coco.json",
        "\ufeff" + json.dumps({"images": [image], "annotations": [drawn_backwards]}),
    )
    row = pickle.loads(pickle.dumps(fl.read.coco(path)))[0]
    assert (row.boxes.tolist(), row.labels.tolist(), row.iscrowd.tolist(), row.image_id) == (
        [BOX],
        [3],
        [1],
        "1",
    )
    assert fl.read.coco(save_text(path, json.dumps({"images": [image]})))[0].boxes.shape == (0, 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 2}, "image 2 is there, but that image is not listed"),
        ({"bbox": [1, 2, 3]}, "needs a bbox of four"),
        ({"bbox": "wide"}, r"annotations\[0\]\.bbox"),
        ({"category_id": None}, "no category_id"),
        ({"segmentation": []}, "no segmentation"),
        ({"segmentation": {"size": [HEIGHT, WIDTH], "counts": [5, 5]}}, "do not add up"),
    ],
)
def test_bad_annotations_are_named(tmp_path, change, message):
    with pytest.raises(fl.DataError, match=message):
        one(tmp_path, annotation=change, masks=True)[0]


@pytest.mark.parametrize("text", ["", "[]", '{"images": ['])
def test_other_files_are_refused(tmp_path, text):
    with pytest.raises(fl.DataError, match="not a COCO file"):
        fl.read.coco(save_text(tmp_path / "a.json", text), tmp_path)


def test_each_row_is_told_of_its_own_first_bad_box():
    images = [np.zeros((height, 10, 3), np.uint8) for height in (10, 10, 4, 10)]
    boxes = [[[0, 0, 9, 9]], [], [[0, 0, 2, 2], [0, 0, 9, 9], [0, 0, 9, 8]], [[1, 1, 5, 5], [3, 3, 3, 5]]]
    assert target_problems(fl.from_arrays(image=images, boxes=fl.Boxes(boxes)), np.array([3, 0, 2, 1])) == [
        (2, "row 2: the box (0, 0, 9, 9) reaches outside its image of 10 x 4"),
        (3, "row 3: the box (3, 3, 3, 5) is empty"),
    ]


def test_a_box_outside_its_image_is_found(tmp_path):
    [(row, message)] = target_problems(one(tmp_path, annotation={"bbox": [20, 2, 9, 6]}), np.array([0]))
    assert row == 0 and message.endswith("a.jpg: the box (20, 2, 29, 8) reaches outside its image of 24 x 16")
