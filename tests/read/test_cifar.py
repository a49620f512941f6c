import os
import pickle
import struct
import tarfile

import numpy as np
import pytest

import feedline as fl
from tests.support.formats import cifar_files, random_images, write_folder, write_tarball


@pytest.mark.parametrize("form", ["tarball", "folder", "parent"])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("classes", [10, 100])
def test_every_version(tmp_path, classes, binary, form):
    files, splits = cifar_files(classes, binary)
    if form == "tarball":
        path = write_tarball(tmp_path / "data.tar.gz", files)
    else:
        path = write_folder(tmp_path / "cifar-files", files)
    for split, (images, fine, coarse) in splits.items():
        pickled = pickle.dumps(fl.read.cifar(tmp_path if form == "parent" else path, split))
        dataset = pickle.loads(pickled)
        assert len(pickled) < 1000
        assert dataset.columns == ("image", "label", "coarse_label")[: 2 if classes == 10 else 3]
        assert np.array_equal(dataset.column("image"), images)
        assert np.array_equal(dataset.column("label"), fine)
        assert dataset.column("label").dtype == np.int64
        assert dataset.classes == [f"{'l' if classes == 10 else 'f'}{number}" for number in range(classes)]
        if classes == 100:
            assert np.array_equal(dataset.column("coarse_label"), coarse)
            assert dataset.source("coarse_label").column.classes[19] == "c19"


@pytest.mark.parametrize("suffix", ["", ".bin"])
def test_one_batch(tmp_path, suffix):
    files, splits = cifar_files(binary=bool(suffix))
    path = write_folder(tmp_path, files) / f"data_batch_2{suffix}"
    assert np.array_equal(fl.read.cifar(path).column("image"), splits["train"][0][4:8])
    with pytest.raises(fl.DataError, match="is a training batch"):
        fl.read.cifar(path, "test")


def test_real_batch(real_data):
    dataset = fl.read.cifar(real_data / "cifar10" / "test_batch.bin")
    assert dataset.column("image").sum() == 374_560_331
    assert dataset[0].image[0, 0].tolist() == [158, 112, 49]
    assert dataset.column("label")[:8].tolist() == [3, 8, 8, 0, 6, 6, 1, 6]
    assert dataset.classes[3] == "cat"


def test_a_second_open_does_not_touch_the_tarball(tmp_path, monkeypatch):
    path = write_tarball(tmp_path / "cifar.tar.gz", cifar_files()[0])
    fl.read.cifar(path)
    monkeypatch.delattr(tarfile, "open")
    assert (len(fl.read.cifar(path)), len(fl.read.cifar(path, "test"))) == (20, 4)


@pytest.mark.parametrize("protocol", range(6))
def test_every_pickle_protocol(tmp_path, protocol):
    pixels = np.asfortranarray(random_images(3, 3072))
    batch = {b"data": pixels, b"labels": [np.int64(1), 2, 3]}
    (tmp_path / "batch").write_bytes(pickle.dumps(batch, protocol))
    dataset = fl.read.cifar(tmp_path / "batch")
    assert np.array_equal(dataset.column("image"), pixels.reshape(3, 3, 32, 32).transpose(0, 2, 3, 1))
    assert dataset.column("label").tolist() == [1, 2, 3]


def test_a_pickle_as_python_2_wrote_it(tmp_path):
    pixels = random_images(1, 3072)
    content = (
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x01M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R"
        b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T"
        + struct.pack("<I", 3072)
        + pixels.tobytes()
        + b"tbU\x06labels]K\x06au."
    )
    (tmp_path / "test_batch").write_bytes(content)
    row = fl.read.cifar(tmp_path, "test")[0]
    assert np.array_equal(row.image.transpose(2, 0, 1).reshape(1, -1), pixels)
    assert row.label == 6


def test_a_pickle_that_names_another_global_runs_nothing(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "test_batch").write_bytes(pickle.dumps({"data": MakesFolder()}))
    with pytest.raises(fl.DataError, match=r"test_batch .*global \w+\.mkdir"):
        fl.read.cifar(tmp_path, "test")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("test_batch.bin", bytes(5000), "truncated"),
        ("test_batch.bin", b"", "truncated"),
        ("test_batch.bin", b"\x0c" + bytes(3072), "record 0 has label 12"),
        ("test_batch", cifar_files()[0]["test_batch"][:5000], "truncated"),
        ("test_batch", b"<html>", "not a pickle"),
        ("test_batch", pickle.dumps([1]), "not a dictionary"),
        ("test_batch", pickle.dumps({"data": np.array([None])}), "only numbers"),
        ("test_batch", pickle.dumps({"data": random_images(2, 3072), "labels": [1]}), "list of 2 class ids"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_bad_batches_are_named_with_the_cause(tmp_path, name, content, cause):
    with pytest.raises(fl.DataError, match=f"{name} .*{cause}"):
        fl.read.cifar(write_folder(tmp_path, {name: content}) / name)


def test_missing_batches(tmp_path):
    with pytest.raises(fl.DataError, match="no CIFAR batches"):
        fl.read.cifar(tmp_path)
    files, _ = cifar_files()
    del files["data_batch_3"]
    for path in (write_folder(tmp_path / "folder", files), write_tarball(tmp_path / "a.tar.gz", files)):
        with pytest.raises(fl.DataError, match="lacks data_batch_3"):
            fl.read.cifar(path)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:30_000], lambda data: data[:30_000] + b"x" + data[30_001:]]
)
def test_a_damaged_tarball(tmp_path, damage):
    path = write_tarball(tmp_path / "cifar.tar.gz", cifar_files(binary=True)[0])
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(fl.DataError, match=r"cifar\.tar\.gz is truncated, damaged"):
        fl.read.cifar(path)
