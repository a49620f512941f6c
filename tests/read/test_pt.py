import os
import pickle

import numpy as np
import pytest
import torch

import feedline as fl
from tests.support.formats import random_images


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, legacy=False, **options):
        torch.save(content, tmp_path / "a.pt", _use_new_zipfile_serialization=not legacy)
        return pickle.loads(pickle.dumps(fl.read.pt(tmp_path / "a.pt", **options)))

    return save_and_read


@pytest.mark.parametrize("ids", [[5, 0, 2], ["eve", "ann", "bob"]])
def test_tokens_by_client(read, ids):
    content = dict(zip(ids, [torch.arange(42), torch.arange(0), torch.arange(21).int()], strict=True))
    dataset = read(content)
    assert dataset.columns == ("input", "target", "client")
    assert dataset.column("input")[1].tolist() == list(range(21, 41))
    assert dataset.column("target")[1].tolist() == list(range(22, 42))
    assert dataset.column("client").tolist() == [ids[0], ids[0], ids[2]]
    assert dataset.source("client").column.names.tolist() == ids
    assert len(read(content, row_length=7)) == 9


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("collect", [lambda tensor: tensor, list])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_images_by_user_and_whole(read, dtype, collect, legacy):
    images = random_images(3, 8, 9, 3, dtype=dtype)
    planar, labels = torch.from_numpy(images).permute(0, 3, 1, 2), torch.tensor([4, 4, 7], dtype=torch.int32)
    by_user = {
        9: (collect(planar[:2]), collect(labels[:2]), {4: 2}),
        3: (collect(planar[2:]), collect(labels[2:]), {7: 1}),
    }
    whole = (collect(planar), collect(labels))
    for content in (whole, list(whole), {"labels": whole[1], "images": whole[0]}, by_user):
        dataset = read(content, legacy)
        assert dataset.columns[:2] == ("image", "label")
        assert np.array_equal(dataset.column("image"), images)
        assert dataset.column("label").tolist() == [4, 4, 7]
        assert dataset.column("label").dtype == np.int64
    assert dataset.column("client").tolist() == [9, 9, 3]


def test_images_of_unequal_size(read):
    images = [random_images(1, 6, width, 3)[0] for width in (5, 9)]
    dataset = read(([torch.from_numpy(image).permute(2, 0, 1) for image in images], [0.5, 1.5]))
    assert all(np.array_equal(row.image, image) for row, image in zip(dataset, images, strict=True))
    assert dataset.column("label").tolist() == [0.5, 1.5]


def test_objects_are_refused_and_run_nothing(read, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(fl.DataError, match=r"a\.pt .*could run code.*mkdir"):
        read({0: MakesFolder()})
    assert not (tmp_path / "ran").exists()


_IMAGES = torch.zeros(2, 8, 8)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({0: torch.arange(22)}, "client 0 has 22 tokens.*row_length="),
        ({0: (_IMAGES, [1])}, "client 0 differ in length"),
        ({0: (_IMAGES, [1, 2]), 1: (_IMAGES.byte(), [1, 2])}, "float32 in client 0, but uint8 in client 1"),
        ({0: (_IMAGES, [1, 2]), 1: torch.arange(21)}, "in client 1"),
        ({0: "text"}, "client 0 holds a str"),
        ({"epoch": 3, "weights": _IMAGES}, "'epoch' of the file is one int"),
        ((torch.zeros(1).expand(10**9, 64, 64), [1]), "claims more than is stored"),
        ({}, "no examples"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_content(read, content, cause):
    with pytest.raises(fl.DataError, match=rf"a\.pt.*{cause}"):
        read(content)


def test_half_a_file(tmp_path):
    torch.save({0: torch.arange(2100)}, tmp_path / "a.pt")
    os.truncate(tmp_path / "a.pt", 5000)
    with pytest.raises(fl.DataError, match=r"a\.pt is damaged"):
        fl.read.pt(tmp_path / "a.pt")
