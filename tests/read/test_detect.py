import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import torch

import feedline as fl
from tests.support import formats
from tests.support.formats import flat_picture, random_images, write_folder

# Every writer puts a training split of these labels in a folder, and a test split.
LABELS = {"train": [0, 1, 1], "test": [1]}


def idx(folder, split, labels):
    start = {"train": "train", "test": "t10k"}[split]
    (folder / "raw").mkdir(exist_ok=True)
    formats.write_idx(folder / f"raw/{start}-labels-idx1-ubyte.gz", np.uint8(labels), True)
    for suffix in ("", ".gz"):
        formats.write_idx(
            folder / f"raw/{start}-images-idx3-ubyte{suffix}", random_images(len(labels), 2, 2), suffix
        )
    return folder / f"raw/{start}-labels-idx1-ubyte.gz"


def classes(folder, split, labels):
    files = {f"{'ab'[label]}/{row}.png": flat_picture(0) for row, label in enumerate(labels)}
    write_folder(folder / {"train": "train", "test": "val"}[split], files)


def hdf5(folder, split, labels):
    return formats.write_hdf5(folder / f"fed_{split}.data", {"examples/a/label": labels})


def sqlite(folder, split, labels):
    rows = [(name, "a", {"label": label}) for name in LABELS for label in LABELS[name]]
    if split == "train":
        return formats.write_tff_sqlite(folder / "data.db", rows)
    return None


def leaf(folder, split, labels):
    return formats.write_leaf(folder / split / "0.json", {"a": ([[0]] * len(labels), labels)})


def table(folder, split, labels):
    text = "image_id,class\n" + "".join(f"abc,{label}\n" for label in labels)
    return (
        write_folder(folder, {f"{split}.csv": text.encode(), "images/abc.jpg": flat_picture(0)})
        / f"{split}.csv"
    )


def pt(folder, split, labels):
    torch.save((torch.zeros(len(labels), 8, 8), labels), folder / f"{split}.pt")
    return folder / f"{split}.pt"


def parquet(folder, split, labels):
    (folder / "data").mkdir(exist_ok=True)
    pyarrow.parquet.write_table(pa.table({"label": labels}), folder / f"data/{split}-00000.parquet")
    return folder / f"data/{split}-00000.parquet"


def webdataset(folder, split, labels):
    files = {f"{row}.cls": b"%d" % label for row, label in reversed(list(enumerate(labels)))}
    return formats.write_tarball(folder / f"{split}-000.tar", files, "")


@pytest.mark.parametrize("write", [idx, classes, hdf5, sqlite, leaf, table, pt, parquet, webdataset])
def test_every_format_as_a_folder_and_as_a_file(tmp_path, write):
    write_folder(tmp_path, {"README.md": b"notes", "info.json": b"{}", ".DS_Store": b""})
    files = {split: write(tmp_path, split, labels) for split, labels in LABELS.items()}
    assert fl.read.detect(tmp_path).column("label").tolist() == LABELS["train"]
    for split, labels in LABELS.items():
        assert fl.read.detect(tmp_path, split).column("label").tolist() == labels
        if files[split]:
            assert fl.read.detect(files[split]).column("label").tolist() == labels
            assert len(fl.read.detect(files[split], split)) == len(labels)
    if files["test"]:
        with pytest.raises(fl.DataError, match="no split 'test'"):
            fl.read.detect(files["train"], "test")


@pytest.mark.parametrize("number", [10, 100])
@pytest.mark.parametrize("binary", [False, True])
def test_cifar(tmp_path, number, binary):
    files, splits = formats.cifar_files(number, binary)
    folder = write_folder(tmp_path / "root/cifar", files)
    tarball = formats.write_tarball(tmp_path / "a.tar.gz", files)
    for path in (folder, folder.parent, tarball, tmp_path):
        for split in (None, "test"):
            assert np.array_equal(fl.read.detect(path, split).column("label"), splits[split or "train"][1])
    assert len(fl.read.detect(next(folder.glob("test*")))) == 4


def test_a_class_named_train_and_notes_beside_classes(tmp_path):
    files = {f"{name}/0.png": flat_picture(0) for name in ("bus", "train", "truck")}
    write_folder(tmp_path, files | {"notes.csv": b"a,b"})
    assert fl.read.detect(tmp_path, "train").classes == ["bus", "train", "truck"]
    with pytest.raises(fl.DataError, match="no split 'test'"):
        fl.read.detect(tmp_path, "test")


@pytest.mark.parametrize(
    ("path", "count"),
    [
        ("mnist", 10_000),
        ("cifar10", 1000),
        ("imagenet", 125),
        ("tff", 2356),
        ("leaf", 78),
        ("webdataset/sample.tgz", 90),
    ],
)
def test_real_files(real_data, path, count):
    assert len(fl.read.detect(real_data / path)) == count


def test_what_is_unknown_or_ambiguous(tmp_path):
    with pytest.raises(fl.DataError, match="holds nothing that Feedline recognises"):
        fl.read.detect(tmp_path)
    with pytest.raises(fl.DataError, match=r"notes\.txt is not in a format"):
        fl.read.detect(write_folder(tmp_path, {"notes.txt": b"hello"}) / "notes.txt")
    with pytest.raises(fl.DataError, match=r"\['a\.h5', 'b\.h5'\]: give the path of one"):
        fl.read.detect(write_folder(tmp_path, {"a.h5": b"", "b.h5": b""}))
