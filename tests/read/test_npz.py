import pickle

import numpy as np
import pytest

import feedline as fl

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 6, 7, 3), np.uint8)
LABELS = np.arange(5, dtype=np.uint8)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    ("arrays", "split"),
    [
        ({"x": IMAGES, "y": LABELS, "version": 2}, None),
        ({"arr_0": np.asfortranarray(IMAGES), "arr_1": LABELS.astype(">i2")}, None),
        ({"x_train": IMAGES[:1], "y_train": LABELS[:1], "x_test": IMAGES, "y_test": LABELS}, "test"),
        ({"val_images": IMAGES.transpose(0, 3, 1, 2), "val_labels": LABELS[:, None]}, "val"),
    ],
)
def test_usual_archives(tmp_path, save, arrays, split):
    save(tmp_path / "a.npz", **arrays)
    data = pickle.loads(pickle.dumps(fl.read.npz(tmp_path / "a.npz", split=split)))
    assert data.columns == ("image", "label")
    np.testing.assert_array_equal(data.column("image"), IMAGES, strict=True)
    np.testing.assert_array_equal(data.column("label"), np.arange(5), strict=True)


@pytest.mark.parametrize("layout", ["train/{}.npz", "{}/train.npz"])
def test_each_file_is_a_client(tmp_path, layout):
    for site, names in {"east": ["dog", "ox"], "idle": [], "west": ["ant"]}.items():
        for path in (tmp_path / layout.format(site), tmp_path / layout.replace("train", "test").format(site)):
            path.parent.mkdir(exist_ok=True)
            np.savez(path, x=np.ones((len(names), 4)) if names else [], y=names)
    data = fl.read.npz(tmp_path, split="train")
    assert [(row.label, row.client) for row in data] == [(1, "east"), (2, "east"), (0, "west")]
    assert data.source("client").column.names.tolist() == ["east", "idle", "west"]


def test_volumes_pass_through_and_batch(tmp_path):
    volumes = np.arange(3 * 5 * 6 * 7, dtype=np.int16).reshape(3, 5, 6, 7)
    np.savez(tmp_path / "a.npz", images=volumes, labels=[0, 1, 0], classes=["well", "ill"])
    data = fl.read.npz(tmp_path / "a.npz")
    np.testing.assert_array_equal(next(iter(fl.Loader(data, 3)))[0], volumes, strict=True)
    assert data.classes == ["well", "ill"]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"data": {"x": [1]}}, "pickled Python objects"),
        ({"x": IMAGES, "mean": IMAGES[0]}, "arrays="),
        ({"x_train": IMAGES, "x_test": IMAGES}, "choose one with split="),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(fl.DataError, match=rf"a\.npz.*{cause}"):
        fl.read.npz(tmp_path / "a.npz")


def test_a_cut_archive_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", x=IMAGES)
    (tmp_path / "a.npz").write_bytes((tmp_path / "a.npz").read_bytes()[:300])
    with pytest.raises(fl.DataError, match="damaged"):
        fl.read.npz(tmp_path / "a.npz")
