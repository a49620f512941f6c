import os
import pickle

import numpy as np
import pytest

import feedline as fl
from feedline.io import listing
from tests.support.formats import write_folder
from tests.support.pictures import encoded, picture

PNG = encoded(picture(4, 6), "PNG")


def folder_of(root, *names):
    return write_folder(root, dict.fromkeys(names, PNG))


def paths_of(dataset):
    return [dataset.source("image").column.describe(row) for row in range(len(dataset))]


def test_order_labels_and_pixels_are_torchvisions(tmp_path):
    datasets = pytest.importorskip("torchvision.datasets")
    names = ["b/2.PNG", "b/10.Jpeg", "b/x/1.png", "b/x-y/1.png", "b/x/z/1.png", "b-c/é 猫.jpg", "B/1.webp"]
    root = folder_of(tmp_path / "train", *names, "a/notes.txt", "a/1.png", "loose.png")
    (root / "linked").symlink_to(folder_of(tmp_path / "elsewhere", "deep/1.png"))
    (root / "a/link.png").symlink_to(root / "a/1.png")
    ours, theirs = fl.read.image_folder(root), datasets.ImageFolder(root)
    assert ours.classes == theirs.classes
    assert list(zip(paths_of(ours), ours.column("label").tolist(), strict=True)) == theirs.samples
    assert all(np.array_equal(row.image, image) for row, (image, _) in zip(ours, theirs, strict=True))


def test_imagenet(real_data):
    dataset = fl.read.image_folder(real_data / "imagenet")
    assert dataset.column("label").tolist() == list(range(125))
    assert dataset.classes[0] == "n01440764"


def test_clutter_is_ignored_at_every_depth_and_loops_end(tmp_path):
    clutter = [".ipynb_checkpoints/1.png", ".DS_Store", "._a.jpg", "__MACOSX/a/1.png"]
    root = folder_of(
        tmp_path, "a/b/1.png", *(above + name for name in clutter for above in ("", "a/", "a/b/"))
    )
    (root / "a/b/loop").symlink_to(root)
    dataset = fl.read.image_folder(root)
    assert (dataset.classes, paths_of(dataset)) == (["a"], [str(root / "a/b/1.png")])


def test_a_name_that_is_not_utf8(tmp_path):
    dataset = fl.read.image_folder(folder_of(tmp_path, os.fsdecode(b"caf\xe9/\xff.png")))
    assert dataset[0].image.shape == (4, 6, 3)


def test_one_class_map_for_training_and_validation(tmp_path):
    train = fl.read.image_folder(folder_of(tmp_path / "train", "a/1.png", "b/1.png", "c/1.png"))
    root = folder_of(tmp_path / "val", "b/1.png", "c/1.png")
    validation = fl.read.image_folder(root, train.classes)
    assert (validation.column("label").tolist(), validation.classes) == ([1, 2], ["a", "b", "c"])
    mapped = fl.read.image_folder(root, {"c": 0, "b": 2})
    assert (mapped.column("label").tolist(), mapped.classes) == ([2, 0], ["c", "<1>", "b"])
    with pytest.raises(fl.DataError, match="val/c is not one of"):
        fl.read.image_folder(root, ["a", "b"])
    for mistake in (["b", "c", "b"], "bc", {"b", "c"}, {"b": -1, "c": 0}):
        with pytest.raises((TypeError, ValueError), match="classes"):
            fl.read.image_folder(root, mistake)


def test_folders_that_are_not_data_sets(tmp_path):
    with pytest.raises(fl.DataError, match=r"missing.*No such file"):
        fl.read.image_folder(tmp_path / "missing")
    with pytest.raises(fl.DataError, match="holds no images"):
        fl.read.image_folder(tmp_path)
    with pytest.raises(fl.DataError, match="none in class folders"):
        fl.read.image_folder(folder_of(tmp_path, "1.png"))
    with pytest.raises(fl.DataError, match="a holds no images"):
        fl.read.image_folder(folder_of(tmp_path, "a/notes.txt", "b/1.png"))
    assert fl.read.image_folder(tmp_path, ["a", "b"])[0].label == 1


def test_opening_reads_no_image(tmp_path, monkeypatch):
    monkeypatch.delattr("feedline.io.files.read_files")
    assert len(fl.read.image_folder(folder_of(tmp_path, "a/1.png", "b/1.png"))) == 2


def test_it_pickles_by_reference(tmp_path):
    dataset = fl.read.image_folder(folder_of(tmp_path, *(f"a/{number}.png" for number in range(300))))
    assert len(pickle.dumps(dataset)) < 1500
    assert np.array_equal(pickle.loads(pickle.dumps(dataset))[299].image, picture(4, 6))


@pytest.fixture
def scanned(monkeypatch):
    """The folders that are really read, with every listing cached at once."""
    monkeypatch.setattr(listing, "_FEWEST_WORTH_CACHING", 0)
    monkeypatch.setattr(listing, "_SETTLED_NS", -(10**9))
    folders, read = [], listing._read
    monkeypatch.setattr(listing, "_read", lambda *call: folders.append(call[1]) or read(*call))
    return folders


def test_the_listing_cache_notices_changes(tmp_path, scanned):
    root = folder_of(tmp_path, "a/1.png", "a/deep/1.png", "b/1.png")
    for folder in (root, root / "a", root / "a/deep", root / "b"):
        os.utime(folder, (0, 0))
    first = paths_of(fl.read.image_folder(root))
    scanned.clear()
    assert paths_of(fl.read.image_folder(root)) == first
    assert scanned == []
    assert len(fl.read.image_folder(folder_of(root, "a/deep/2.png"))) == 4
    assert scanned == ["a/deep"]
    (root / "a/1.png").unlink()
    (root / "b").rename(root / "c")
    dataset = fl.read.image_folder(root)
    assert (dataset.classes, dataset.column("label").tolist()) == (["a", "c"], [0, 0, 1])


def test_a_folder_changed_just_now_is_not_trusted(tmp_path, scanned, monkeypatch):
    monkeypatch.setattr(listing, "_SETTLED_NS", 3600 * 10**9)
    for _ in range(2):
        fl.read.image_folder(folder_of(tmp_path, "a/1.png"))
    assert scanned == ["", "a", "", "a"]


def test_a_damaged_or_unwritable_listing_cache(tmp_path, scanned, cache_folder, monkeypatch):
    root = folder_of(tmp_path, "a/1.png", "b/1.png")
    expected = paths_of(fl.read.image_folder(root))
    for name in ("names", "manifest"):
        [cached] = cache_folder.glob(f"*/listing-*/{name}")
        cached.write_bytes(cached.read_bytes().replace(b"a", b"c"))
        assert paths_of(fl.read.image_folder(root)) == expected
    monkeypatch.setenv("FEEDLINE_CACHE", str(root / "a/1.png/cache"))
    assert paths_of(fl.read.image_folder(root)) == expected
