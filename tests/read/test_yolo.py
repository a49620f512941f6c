"""YOLO's layouts, as Ultralytics documents them and Roboflow exports them."""

import numpy as np
import pytest

import feedline as fl
from feedline.read.audit import objects_by_class
from tests.support.annotated import BOX, box_of, save_picture, save_text

LINE = f"1 {8 / 24} {5 / 16} {8 / 24} {6 / 16}"


def export(folder, line=LINE, settings="", orientation=None):
    """As Roboflow's, with an image that has no label file."""
    save_picture(folder / "valid/images/a.jpg", orientation)
    save_picture(folder / "valid/images/b.jpg")
    save_text(folder / "valid/labels/a.txt", line)
    return save_text(folder / "data.yaml", f"val: ../valid/images\nnc: 2\nnames: ['cat', 'dog']\n{settings}")


@pytest.mark.parametrize(
    ("split", "labels", "counts"),
    [("train", "labels", (20, 123)), ("val", "labels", (10, 42))],
)
def test_real_files(real_data, split, labels, counts):
    dataset = fl.read.yolo(real_data / "yolo/data.yaml", split, labels=labels)
    assert (len(dataset), sum(objects_by_class(dataset).values())) == counts
    assert dataset.classes[0] == "person"


def test_real_polygons_whose_classes_are_numbered_otherwise(real_data):
    with pytest.warns(UserWarning, match="does not name"):
        dataset = fl.read.yolo(real_data / "yolo/data.yaml", labels="polygon_labels")
    assert sum(objects_by_class(dataset).values()) == 124


@pytest.mark.parametrize(
    "line", [LINE, f"\ufeff{LINE.replace(' ', chr(9))} \r\n\r\n", LINE.replace("1", "1.0", 1)]
)
def test_an_export(tmp_path, line):
    dataset = fl.read.yolo(export(tmp_path, line), "valid")
    np.testing.assert_allclose(dataset[0].boxes, [BOX], atol=1e-5)
    assert (dataset[0].labels.tolist(), dataset[1].boxes.shape, dataset.classes) == (
        [1],
        (0, 4),
        ["cat", "dog"],
    )


def test_an_edited_or_added_label_file_is_read_again(tmp_path):
    fl.read.yolo(export(tmp_path), "val")
    save_text(tmp_path / "valid/labels/a.txt", "")
    assert not len(fl.read.yolo(tmp_path, "val")[0].boxes)
    save_text(tmp_path / "valid/labels/b.txt", LINE)
    assert len(fl.read.yolo(tmp_path, "val")[1].boxes) == 1


def test_fractions_are_of_the_upright_picture(tmp_path):
    row = fl.read.yolo(export(tmp_path, f"0 {11 / 16} {8 / 24} {6 / 16} {8 / 24}", orientation=6), "val")[0]
    np.testing.assert_allclose(row.boxes[0], box_of(row.image[..., 0]), atol=1e-5)


def test_polygons_and_keypoints(tmp_path):
    corners = np.array([[4, 2], [12, 2], [12, 8], [4, 8]]) / [24, 16]
    row = fl.read.yolo(export(tmp_path, f"0 {' '.join(map(str, corners.ravel()))}"), "val", masks=True)[0]
    assert box_of(row.masks[0]) == BOX == row.boxes[0].round().tolist()
    path = export(tmp_path, f"{LINE} 0.25 0.5 2 0 0 0", "kpt_shape: [2, 3]\nflip_idx: [1, 0]")
    assert fl.read.yolo(path, "val")[0].keypoints.tolist() == [[[6, 8, 2], [0, 0, 0]]]


def test_lists_of_images_under_a_path_of_another_machine(tmp_path):
    export(tmp_path)
    save_text(tmp_path / "train.txt", "./valid/images/a.jpg\n")
    path = save_text(
        tmp_path / "own.yaml", "path: /home/someone/data\ntrain: [train.txt, valid/images]\nnames: {1: dog}"
    )
    assert [len(row.boxes) for row in fl.read.yolo(path)] == [1, 1, 0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-1 .5 .5 .1 .1", "whole number from 0"),
        ("0 8 5 8 6", "not fractions"),
        ("0 .5 .5 .1", "3 numbers"),
        ("0,.5,.5,.1,.1", "spaces"),
    ],
)
def test_bad_lines_are_named(tmp_path, line, message):
    with pytest.raises(fl.DataError, match=rf"a\.txt, line 2: .*{message}"):
        fl.read.yolo(export(tmp_path, f"{LINE}\n{line}"), "val")


def test_names_and_suffixes_as_people_write_them(tmp_path):
    export(tmp_path)
    save_text(tmp_path / "valid/labels/b.TXT", LINE)
    dataset = fl.read.yolo(save_text(tmp_path / "data.yaml", "val: valid/images\nnames: [no, 007]"), "val")
    assert (dataset.classes, len(dataset[1].boxes)) == (["no", "007"], 1)


def test_no_labels_at_all_and_no_such_split(tmp_path):
    with pytest.raises(fl.DataError, match="no image of val has a label file"):
        fl.read.yolo(export(tmp_path), "val", labels="elsewhere")
    with pytest.raises(fl.DataError, match=r"no split 'train': it has \['val'\]"):
        fl.read.yolo(tmp_path)
