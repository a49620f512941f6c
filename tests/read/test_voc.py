"""Pascal VOC's layouts."""

import numpy as np
import pytest

import feedline as fl
from feedline.read.audit import objects_by_class
from feedline.read.voc import voc_splits
from tests.support.annotated import BOX, box_of, save_picture, save_text, voc_xml


def test_real_blood_cells(real_data):
    root = real_data / "voc/bccd"
    assert objects_by_class(fl.read.voc(root)) == {"RBC": 1406, "Platelets": 128, "WBC": 107}
    assert [len(fl.read.voc(root, split)) for split in ("train", "val", "test")] == [57, 19, 24]
    assert fl.read.voc(root)[0].boxes[0].tolist() == [260, 177, 491, 376]


def test_real_labelme_export(real_data):
    dataset = fl.read.voc(real_data / "voc/labelme")
    assert sum(objects_by_class(dataset).values()) == 9
    ids, counts = np.unique(dataset[0].mask, return_counts=True)
    assert (ids.tolist(), counts.tolist()) == ([0, 5, 15, 255], [125_787, 873, 32_880, 9_460])
    assert set(dataset[0].labels) <= {5, 15} and dataset.classes[15] == "person"


def test_split_folders_share_one_numbering(tmp_path):
    for split, names in {"train": ["dog", "cat"], "valid": ["dog"]}.items():
        save_picture(tmp_path / split / "a.jpg")
        save_text(tmp_path / split / "a.xml", voc_xml([(name, BOX) for name in names]))
    save_picture(tmp_path / "valid/empty.jpg")
    for dataset in (fl.read.voc(tmp_path, "val"), fl.read.voc(tmp_path / "valid")):
        assert ([row.labels.tolist() for row in dataset], dataset.classes) == ([[1], []], ["cat", "dog"])
    assert voc_splits(tmp_path) == ["train", "valid"]


def test_the_challenges_layout(tmp_path):
    root = tmp_path / "VOCdevkit/VOC2012"
    head = "<difficult>1</difficult><part><name>head</name><bndbox><xmin>0</xmin></bndbox></part>"
    for name in "ab":
        save_picture(root / f"JPEGImages/{name}.jpg", 6)
        save_text(root / f"Annotations/{name}.xml", voc_xml([("person", BOX)], extra=head))
    save_text(root / "Annotations/c.xml", "<annotation>")
    save_picture(root / "SegmentationClass/b.png", mode="P")
    save_text(root / "ImageSets/Main/train.txt", "a\r\nb\r\n")
    save_text(root / "ImageSets/Segmentation/train.txt", "b\n")
    row = fl.read.voc(tmp_path, "train")[0]
    assert (row.labels.tolist(), row.difficult.tolist()) == ([15], [1]) and "mask" not in row._fields
    assert row.boxes[0].tolist() == box_of(row.image[..., 0])
    [row] = fl.read.voc(tmp_path, "train", masks=True)
    assert box_of(row.mask) == row.boxes[0].tolist()
    with pytest.raises(fl.DataError, match=r"c\.xml"):
        fl.read.voc(root)


def test_bad_files_are_named(tmp_path):
    save_text(tmp_path / "a.xml", voc_xml([("cat", BOX)]))
    with pytest.raises(fl.DataError, match="1 of the 1 images are missing"):
        fl.read.voc(tmp_path)
    save_picture(tmp_path / "a.png")
    with pytest.raises(fl.DataError, match="'cat' is not one of the 1"):
        fl.read.voc(tmp_path, classes=["dog"])
    save_text(tmp_path / "a.xml", voc_xml([("cat", ["1,5", 2, 3, 4])]))
    with pytest.raises(fl.DataError, match=r"a\.xml: <bndbox/xmin> must be a number, but is '1,5'"):
        fl.read.voc(tmp_path)
