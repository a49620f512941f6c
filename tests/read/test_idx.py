import gzip
import pickle
import struct

import numpy as np
import pytest

import feedline as fl
from tests.support.formats import random_images, write_idx


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "i4", "f4", "f8"])
def test_every_type_plain_or_gzipped_whatever_the_name(tmp_path, dtype, compress):
    images, labels = random_images(50, 20, 30, dtype=dtype), np.arange(50).astype(dtype)
    paths = write_idx(tmp_path / "x", images, compress), write_idx(tmp_path / "y.gz", labels, compress)
    pickled = pickle.dumps(fl.read.idx(*paths))
    dataset = pickle.loads(pickled)
    assert len(pickled) < 1000
    assert dataset.columns == ("image", "label")
    assert np.array_equal(dataset.column("image"), images)
    assert np.array_equal(dataset.column("label"), labels)
    assert dataset.column("label").dtype == (dtype if dtype[0] == "f" else np.int64)
    assert fl.read.idx(paths[0]).columns == ("image",)


def test_real_mnist(real_data):
    folder = real_data / "mnist"
    dataset = fl.read.idx(folder / "t10k-images-idx3-ubyte.gz", folder / "t10k-labels-idx1-ubyte.gz")
    assert dataset.column("image").shape == (10_000, 28, 28)
    assert dataset.column("image").sum() == 264_923_200
    assert dataset.column("label")[:8].tolist() == [7, 2, 1, 0, 4, 1, 4, 9]


_HEADER = struct.pack(">4I", 0x803, 2, 3, 3)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "magic number"),
        (b"<html>Forbidden</html>", "magic number is 3c 68"),
        (_HEADER[:9], "truncated"),
        (_HEADER + bytes(17), "truncated"),
        (_HEADER + bytes(19), "longer"),
        (struct.pack(">4I", 0x803, 2**32 - 1, 2**32 - 1, 2**32 - 1), "truncated"),
    ],
)
def test_bad_files_are_named_with_the_cause(tmp_path, pack, content, cause):
    (tmp_path / "bad-file").write_bytes(pack(content))
    with pytest.raises(fl.DataError, match=f"bad-file .*{cause}"):
        fl.read.idx(tmp_path / "bad-file")


def test_half_a_gzip_file(tmp_path):
    path = write_idx(tmp_path / "half.gz", random_images(9, 8, 8), compress=True)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(fl.DataError, match=r"half\.gz is a truncated"):
        fl.read.idx(path)


def test_files_that_do_not_belong_together(tmp_path):
    images = write_idx(tmp_path / "images", random_images(3, 2, 2))
    labels = write_idx(tmp_path / "labels", np.zeros(4, np.uint8))
    with pytest.raises(fl.DataError, match=r"3 images.*4 labels"):
        fl.read.idx(images, labels)
    with pytest.raises(fl.DataError, match=r"idx\(images, labels\)"):
        fl.read.idx(labels, images)
    with pytest.raises(FileNotFoundError, match="Did you mean 'images'"):
        fl.read.idx(tmp_path / "imgs")
