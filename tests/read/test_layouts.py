"""Folders as they ship: what is a split, a class, a domain or a mask."""

import bz2
import io
import pickle
import re

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.read.split_names import are_splits, by_split
from tests.support.formats import flat_picture, write_folder


def tree(root, *names):
    return write_folder(root, dict.fromkeys(names, flat_picture(9)))


def labels(dataset):
    return [dataset.classes[label] for label in dataset.column("label")]


def mask_file(ids):
    picture = Image.fromarray(np.full((8, 8), ids, np.uint8))
    picture.putpalette(bytes(range(255, -1, -1)) * 3)
    picture.save(content := io.BytesIO(), "PNG")
    return content.getvalue()


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["train-0.tar", "train-1.tar", "eval-0.tar"], {"train": 2, "val": 1}),
        (["train-0.tar", "train_extra-0.tar", "unsup-0.tar"], {"train": 1, "train_extra": 1, "unsup": 1}),
        (["a_train.tar", "b_train.tar"], {"train": 2}),
        (["a.tar", "b.tar", "test.tar"], {"train": 2, "test": 1}),
        (["train/0.tar", "validation/train-0.tar"], {"train": 1, "val": 1}),
        (["dev-0.tar", "validation-0.tar"], {"dev": 1, "validation": 1}),
        (["corpus-00000-of-00001.parquet", "queries-00000-of-00001.parquet"], {"corpus": 1, "queries": 1}),
        (["subset=train/0.parquet", "subset=val/0.parquet"], {"train": 1, "val": 1}),
        (["split=train/label=test/0.parquet", "split=other/label=a/0.parquet"], {"train": 1, "other": 1}),
    ],
)
def test_files_by_split(paths, expected):
    assert {split: len(files) for split, files in by_split(paths).items()} == expected


def test_classes_may_be_named_like_splits():
    assert not are_splits(["bus", "train"]) and not are_splits(["valid", "invalid"])
    assert not are_splits(["bullet train", "test tube", "ant", "bee", "cow"])


@pytest.mark.parametrize(
    "form", ["{}", "{}2017", "{}_2014_images", "ILSVRC2012_img_{}", "{} Set", "{}Images"]
)
def test_folders_of_splits_are_not_classes(tmp_path, form):
    train, val = form.format("train"), form.format("val")
    flat = tree(tmp_path / "flat", f"{train}/1.png", f"{train}/2.png", f"{val}/1.png")
    assert {split: len(read()) for split, read in fl.read.splits(flat).items()} == {"train": 2, "val": 1}
    deep = tree(tmp_path / "deep", f"{train}/a/1.png", f"{train}/b/1.png", f"{val}/b/1.png")
    for dataset in (
        fl.read.detect(deep, "val"),
        fl.read.image_folder(deep / val),
        fl.read.image_folder(deep, split="val"),
    ):
        assert (dataset.classes, dataset.column("label").tolist()) == (["a", "b"], [1])
    for root in (flat, deep):
        with pytest.raises(fl.DataError, match="holds the splits"):
            fl.read.image_folder(root)


def test_a_class_that_training_lacks_comes_last_in_every_split(tmp_path):
    tree(tmp_path, "train/b/1.png", "train/c/1.png", "val/a/1.png", "val/c/1.png", "test/unknown/1.png")
    (tmp_path / "val/b").mkdir()
    train, val = (fl.read.image_folder(tmp_path / split) for split in ("train", "val"))
    assert train.classes == val.classes == ["b", "c", "a"] and val.column("label").tolist() == [2, 1]
    assert fl.read.detect(tmp_path, "test").columns == ("image",)


def test_a_class_map_reads_only_the_folders_that_it_names(tmp_path):
    tree(tmp_path, "ant/1.png", "bee/1.png", "cow/1.png")
    assert fl.read.image_folder(tmp_path, {"cow": 0, "ant": 1}).column("label").tolist() == [1, 0]
    with pytest.raises(fl.DataError, match="Did you mean 'cow'"):
        fl.read.image_folder(tmp_path, {"cwo": 0, "ant": 1})


@pytest.mark.parametrize("form", ["{}/{}/1.png", "{}/images/{}/1.png"])
def test_domains_are_clients(tmp_path, form):
    pairs = [("art", "cat"), ("art", "dog"), ("photo", "cat"), ("photo", "dog"), ("sketch", "dog")]
    tree(tmp_path, *(form.format(*pair) for pair in pairs))
    for dataset in (fl.read.image_folder(tmp_path), fl.read.detect(tmp_path)):
        assert list(zip(dataset.column("client"), labels(dataset), strict=True)) == pairs
    assert labels(fl.read.image_folder(tmp_path, ["art", "photo", "sketch"])) == [pair[0] for pair in pairs]


@pytest.mark.parametrize(
    ("classes", "others"),
    [
        ("cat dog", "day night"),
        ("car van", "Front Rear Side"),
        ("cat dog", "photo sketch"),
        ("normal tumor", "hospital_a hospital_b hospital_c"),
        ("mask no_mask", "site1 site2"),
        ("benign malignant", "patient1 patient2 patient3"),
    ],
)
def test_the_level_of_the_classes_is_told_by_names_or_numbers(tmp_path, classes, others):
    pairs = [(name, other) for name in classes.split() for other in others.split()]
    tree(tmp_path, *(f"above/{name}/{other}/1.png" for name, other in pairs))
    tree(tmp_path, *(f"below/{other}/{name}/1.png" for name, other in pairs))
    above, below = fl.read.detect(tmp_path / "above"), fl.read.detect(tmp_path / "below")
    assert above.columns == ("image", "label") and labels(above) == [name for name, _ in pairs]
    assert sorted(zip(labels(below), below.column("client"), strict=True)) == pairs


def test_many_subfolders_under_a_few_are_classes(tmp_path):
    names = ["ant", "bee", "cat", "dog", "elk"]
    tree(tmp_path, *(f"{source}/{name}/1.png" for source in ("flickr", "google") for name in names))
    assert labels(fl.read.image_folder(tmp_path)) == names * 2


def test_levels_that_could_each_be_the_classes_need_a_word(tmp_path):
    tree(tmp_path, *(f"{fruit}/{state}/1.png" for fruit in ("fig", "pear") for state in ("fresh", "rotten")))
    with pytest.raises(fl.DataError, match=r"classes=.*'fig', 'pear'.*'fresh', 'rotten'"):
        fl.read.image_folder(tmp_path)
    assert labels(fl.read.image_folder(tmp_path, ["fig", "pear"])) == ["fig", "fig", "pear", "pear"]
    assert labels(fl.read.image_folder(tmp_path, ["fresh", "rotten"])) == ["fresh", "rotten"] * 2


def test_subfolders_that_only_divide_a_class(tmp_path):
    tree(tmp_path, *(f"{name}/clip_{number}/1.png" for name in "ab" for number in (1, 2)))
    assert labels(fl.read.image_folder(tmp_path)) == list("aabb")


def test_splits_within_domains(tmp_path):
    tree(tmp_path, *(f"{site}/{rest}/1.png" for site in "xy" for rest in ("train/a", "train/b", "test/b")))
    test = fl.read.detect(tmp_path, "test")
    assert (test.column("client").tolist(), test.column("label").tolist()) == (["x", "y"], [1, 1])
    assert len(fl.read.detect(tmp_path)) == 4
    with pytest.raises(fl.DataError, match="split="):
        fl.read.image_folder(tmp_path)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{split}/images/{n}.png", "{split}/masks/{n}.png"),
        ("images/{split}/{n}.png", "annotations/{split}/{n}.png"),
        ("{split}_imgs/{n}.png", "{split}_labels/{n}.png"),
        ("{split}/{n}.png", "{split}_masks/{n}_mask.png"),
    ],
)
def test_images_and_masks(tmp_path, image, mask):
    for split, numbers in {"train": (1, 2), "val": (3,)}.items():
        for n in numbers:
            files = {image: flat_picture(n), mask: mask_file(n)}
            write_folder(
                tmp_path, {name.format(split=split, n=n): content for name, content in files.items()}
            )
    assert [int(row.mask.max()) for row in fl.read.detect(tmp_path)] == [1, 2]
    assert [int(row.mask.max()) for row in fl.read.detect(tmp_path, "val")] == [3]


def test_image_folder_names_the_other_layouts(tmp_path):
    with pytest.raises(fl.DataError, match=r"fl\.read\.pairs"):
        fl.read.image_folder(tree(tmp_path / "a", "scans/1.png", "masks/1.png"))
    with pytest.raises(fl.DataError, match=r"fl\.read\.yolo") as caught:
        fl.read.image_folder(tree(tmp_path / "b", "images/1.png", "labels/1.txt"))
    assert "remove" not in str(caught.value)
    assert labels(fl.read.detect(tree(tmp_path / "c", "mask/1.png", "no_mask/1.png"))) == ["mask", "no_mask"]
    assert labels(fl.read.detect(tree(tmp_path / "d", "annotations/1.xml", "b/1.png", "c/1.png"))) == [
        "b",
        "c",
    ]


def test_tiny_imagenet(tmp_path):
    tree(tmp_path, *(f"train/n{n}/images/0.JPEG" for n in range(3)), "val/images/a.JPEG", "val/images/b.JPEG")
    tree(tmp_path, "test/images/a.JPEG")
    write_folder(
        tmp_path, {"val/val_annotations.txt": b"b.JPEG\tn1\t0\t0\t7\t7\r\na.JPEG\tn2\t0\t0\t7\t7\r\n"}
    )
    assert fl.read.detect(tmp_path).column("label").tolist() == [0, 1, 2]
    for val in (fl.read.detect(tmp_path, "val"), fl.read.image_folder(tmp_path / "val")):
        assert val.column("label").tolist() == [2, 1]
    assert fl.read.detect(tmp_path, "test").columns == ("image",)


@pytest.mark.parametrize(
    ("table", "folder"),
    [("train.csv", "train_images"), ("labels.csv", "train"), ("train_labels.csv", "train/train")],
)
def test_kaggle(tmp_path, table, folder):
    tables = {table: b"id,label\n007,1\n8,0\n", "sample_submission.csv": b"id,label\n007,0\n"}
    files = {f"{folder}/007.jpg": flat_picture(7), f"{folder}/8.jpg": flat_picture(8)}
    write_folder(tmp_path, tables | files | {"test/007.jpg": flat_picture(99)})
    assert [(row.image.max(), row.label) for row in fl.read.detect(tmp_path)] == [(7, 1), (8, 0)]
    assert [row.image.max() for row in fl.read.detect(tmp_path, "test")] == [99]


def test_a_table_whose_heading_for_images_is_unusual(tmp_path):
    tree(tmp_path, "train_images/a.png", "test_images/b.png")
    write_folder(tmp_path, {"train.csv": b"id_code,grade\na,2\n", "test.csv": b"id_code\nb\n"})
    assert [read()[0].image.max() for read in fl.read.splits(tmp_path).values()] == [9, 9]


def test_masks_by_class_do_not_pass_for_the_training_images(tmp_path):
    tree(tmp_path, "train/good/1.png", "test/good/1.png", "test/crack/1.png", "ground_truth/crack/1_mask.png")
    assert [labels(read()) for read in fl.read.splits(tmp_path).values()] == [["good"], ["crack", "good"]]


def test_notes_beside_images_are_not_the_data(tmp_path):
    write_folder(tree(tmp_path, "train/1.png", "val/1.png"), {"log.csv": b"epoch,loss\n1,0.5\n2,0.4\n"})
    np.savez(tmp_path / "statistics.npz", mean=[0.5, 0.5, 0.5])
    assert fl.read.detect(tmp_path).columns == ("image",)


def test_numpy_archives_by_array_and_by_site(tmp_path):
    np.savez(
        tmp_path / "all.npz", x_train=np.zeros((3, 2)), y_train=[0, 1, 1], x_test=np.zeros((1, 2)), y_test=[1]
    )
    assert {split: len(read()) for split, read in fl.read.splits(tmp_path).items()} == {"train": 3, "test": 1}
    for site in "ab":
        (tmp_path / "sites" / site).mkdir(parents=True)
        for split, count in {"train": 2, "test": 1}.items():
            np.savez(tmp_path / f"sites/{site}/{split}.npz", x=np.zeros((count, 2)), y=[0] * count)
    assert fl.read.detect(tmp_path / "sites").column("client").tolist() == list("aabb")


def test_tokens_are_not_cifar(tmp_path):
    (np.arange(1537 * 4, dtype=np.uint16) * 7 + 30).tofile(tmp_path / "train.bin")
    for path in (tmp_path, tmp_path / "train.bin"):
        with pytest.raises(fl.DataError, match=r"fl\.text\.tokens"):
            fl.read.detect(path)


@pytest.mark.parametrize(
    ("path", "rows", "column"),
    [
        ("coco", {"train": 50}, "boxes"),
        ("yolo", {"train": 20, "val": 10}, "boxes"),
        ("voc/bccd", {"train": 57, "val": 19, "test": 24}, "boxes"),
        ("masks/membrane", {"train": 5}, "mask"),
        ("documents/c4_demo.jsonl", {"train": 300}, "text"),
        ("documents/alpaca_en_demo.json", {"train": 999}, "output"),
    ],
)
def test_real_layouts(real_data, path, rows, column):
    found = {split: fl.read.detect(real_data / path, split) for split in rows}
    assert {split: len(dataset) for split, dataset in found.items()} == rows
    assert column in found["train"].columns


@pytest.mark.parametrize("renamed", ["a/0.png", "b/1.png"])
def test_a_pickle_notices_other_files_of_the_same_number(tmp_path, renamed):
    saved = pickle.dumps(fl.read.image_folder(tree(tmp_path, "a/1.png", "b/2.png", "b/3.png")))
    assert len(pickle.loads(saved)) == 3
    (tmp_path / "b/3.png").rename(tmp_path / renamed)
    with pytest.raises(fl.DataError, match="files have changed"):
        pickle.loads(saved)


@pytest.mark.parametrize(
    ("images", "masks"),
    [("photos/{}.png", "masks/{}_mask.png"), ("Task1_Input/{}.png", "Task1_GroundTruth/{}_segmentation.png")],
)
def test_masks_whose_names_have_an_ending_are_no_class(tmp_path, images, masks):
    tree(tmp_path, *map(images.format, "ab"))
    write_folder(tmp_path, {masks.format(name): mask_file(ids) for ids, name in enumerate("ab")})
    assert fl.read.detect(tmp_path).column("mask")[:, 0, 0].tolist() == [0, 1]
    tree(tmp_path, images.format("c"))
    with pytest.raises(fl.DataError, match="images and their masks"):
        fl.read.image_folder(tmp_path)


@pytest.mark.parametrize("stems", [("a", "b"), ("benign/a (1)", "malignant/b (1)")])
def test_masks_among_the_images_are_no_samples(tmp_path, stems):
    tree(tmp_path, *(f"{stem}.png" for stem in stems))
    write_folder(tmp_path, {f"{stem}_mask.png": mask_file(ids) for ids, stem in enumerate(stems)})
    with pytest.raises(fl.DataError, match="masks among its images") as refusal:
        fl.read.detect(tmp_path)
    advised = fl.read.pairs(*re.findall(r'"(.*?)"', str(refusal.value)))
    assert advised.column("mask")[:, 0, 0].tolist() == [0, 1]


def test_splits_that_are_listed_beside_the_images_do_not_join(tmp_path):
    tree(tmp_path, "images/a/1.png", "images/b/1.png")
    (tmp_path / "train_test_split.txt").write_text("1 1\n2 0\n")
    with pytest.raises(fl.DataError, match="lists its splits"):
        fl.read.detect(tmp_path)
    assert labels(fl.read.detect(tmp_path / "images")) == ["a", "b"]


@pytest.mark.parametrize("train", ["train.tsv", "train.csv.bz2"])
def test_splits_share_their_classes_however_each_is_stored(tmp_path, train):
    text = b"x,label\n1,a\n2,b\n"
    stored = bz2.compress(text) if train.endswith("bz2") else text.replace(b",", b"\t")
    write_folder(tmp_path, {train: stored, "dev.csv": b"x,label\n1,b\n"})
    assert fl.read.table(tmp_path / "dev.csv").column("label").tolist() == [1]


@pytest.mark.parametrize("classes", [["mask", "nomask"], ["nontarget", "target"]])
def test_a_class_may_be_named_like_masks(tmp_path, classes):
    assert labels(fl.read.detect(tree(tmp_path, *(f"{name}/1.png" for name in classes)))) == classes
