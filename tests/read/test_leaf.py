import json
import pickle

import numpy as np
import pytest

import feedline as fl
from tests.support.formats import flat_picture, write_folder, write_leaf


@pytest.mark.parametrize(("split", "count"), [("train", 78), ("test", 89)])
def test_real_femnist(real_data, split, count):
    folder = real_data / "leaf" / "femnist"
    users = json.loads((folder / split / f"{split}.json").read_text())["user_data"]
    for arguments in [(folder, split), (folder / split,), (folder / split / f"{split}.json",)]:
        dataset = pickle.loads(pickle.dumps(fl.read.leaf(*arguments)))
        assert (len(dataset), dataset.columns) == (count, ("image", "label", "client"))
        clients = fl.partition.by_column(dataset, "client")
        assert list(clients.ids) == sorted(users)
        for user, data in users.items():
            assert np.array_equal(clients[user].column("image"), np.float32(data["x"]).reshape(-1, 28, 28))
            assert clients[user].column("label").tolist() == data["y"]


def test_files_are_merged_and_real_labels_stay_real(tmp_path):
    write_leaf(tmp_path / "0.json", {"z": ([[1, 2]], [1]), "idle": ([], [])})
    write_leaf(tmp_path / "1.json", {"a": ([[0.5, 3], [4, 5]], [0.1, 2])})
    (tmp_path / "._0.json").write_bytes(b"\0\5")
    dataset = fl.read.leaf(tmp_path)
    assert dataset.column("x").tolist() == [[1, 2], [0.5, 3], [4, 5]]
    assert dataset.column("label").tolist() == [1, 0.1, 2]
    assert dataset.column("client").tolist() == ["z", "a", "a"]
    assert dataset.source("client").column.names.tolist() == ["a", "idle", "z"]
    write_leaf(tmp_path / "2.json", {"a": ([[0, 0]], [0])})
    with pytest.raises(fl.DataError, match=r"'a' is in both .*1\.json and .*2\.json"):
        fl.read.leaf(tmp_path)


def test_classes_written_with_a_point_are_class_ids(tmp_path):
    write_leaf(tmp_path / "A.JSON", {"a": ([[1], [2]], [3.0, 0.0]), "b": ([[1]], [2])})
    for dataset in (fl.read.leaf(tmp_path), fl.read.detect(tmp_path)):
        assert (dataset.column("label").dtype, dataset.column("label").tolist()) == (np.int64, [3, 0, 2])


def test_shakespeare_and_sent140(tmp_path):
    plays = fl.read.leaf(write_leaf(tmp_path / "a.json", {"lear": (["to b", "o be"], ["e", " "])}))
    assert plays[1]._asdict() == {"label": " ", "x": "o be", "client": "lear"}
    tweets = fl.read.leaf(write_leaf(tmp_path / "b.json", {"u": ([["007", "hi ☺"]], [1])}))
    assert tweets[0]._asdict() == {"label": 1, "x_0": "007", "x_1": "hi ☺", "client": "u"}


def test_celeba(tmp_path):
    write_leaf(tmp_path / "data/train/0.json", {"7": (["2.jpg", "1.jpg"], [1, 0])})
    folder = write_folder(
        tmp_path / "data/raw/img_align_celeba", {f"{n}.jpg": flat_picture(n) for n in (1, 2)}
    )
    assert fl.read.leaf(tmp_path).column("image")[:, 0, 0, 0].tolist() == [2, 1]
    (folder / "1.jpg").unlink()
    with pytest.raises(fl.DataError, match=r"1 of the 2 images .* missing .*: 1\.jpg"):
        fl.read.leaf(tmp_path, images=folder)


@pytest.mark.parametrize(
    ("users", "overrides", "cause"),
    [
        ({"a": ([[1]], [1, 2])}, {}, "1 'x' and 2 'y'"),
        ({"a": ([[1]], [1])}, {"num_samples": [5]}, "'num_samples' says 5"),
        ({"a": ([[1]], [1])}, {"num_samples": ["1"]}, "'num_samples' says '1'"),
        ({"a": ([[1, np.nan]], [1])}, {}, "'x' in user 'a' .* holds nan"),
        ({"a": ([[1e39]], [1])}, {}, "no finite float32"),
        ({"a": ([["n/a", 2]], [1])}, {}, "starts with the string 'n/a'"),
        ({"a": ([[1]], [1])}, {"users": ["b"]}, "only one of"),
        ({"a": ([[1]], [1])}, {"user_data": 3}, "not LEAF's JSON"),
        ({"a": ([[1], [1, 2]], [1, 1])}, {}, "numbers of one shape"),
        ({"a": ([[1]], [None])}, {}, "rows of 'y' in user 'a'"),
        ({"a": ([[1]], [1]), "b": ([[1, 2]], [1])}, {}, "in user 'b'"),
        ({"a": ([[1]], [1]), "b": ([[1]], ["cat"])}, {}, "in user 'b'"),
        ({}, {}, "no examples"),
    ],
)
def test_bad_content(tmp_path, users, overrides, cause):
    with pytest.raises(fl.DataError, match=rf"a\.json.*{cause}"):
        fl.read.leaf(write_leaf(tmp_path / "a.json", users, **overrides))


def test_no_files_and_half_a_file(tmp_path):
    with pytest.raises(fl.DataError, match=r"no \.json files"):
        fl.read.leaf(tmp_path)
    (tmp_path / "a.json").write_text('{"users": ["a"')
    with pytest.raises(fl.DataError, match=r"a\.json is truncated"):
        fl.read.leaf(tmp_path)
