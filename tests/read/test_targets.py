"""Labels, clients and masks come out true from every container."""

import io
import json
import pickle

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

import feedline as fl
from tests.support.formats import flat_picture, write_hdf5, write_leaf
from tests.support.shards import write_tar

IDS = np.repeat(np.uint8([0, 15, 15, 255]), 16).reshape(8, 8)


def encoded(image, kind="PNG"):
    image.save(content := io.BytesIO(), kind)
    return content.getvalue()


def mask_file(form):
    image = Image.fromarray(IDS.astype(np.uint16) if form == "16-bit" else IDS)
    if form == "palette":
        image.putpalette(bytes(range(255, -1, -1)) * 3)
    return encoded(image)


def parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path.with_suffix(".parquet"))
    return path.with_suffix(".parquet")


def webdataset(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    members = [
        (f"{row}.{name.replace('label', 'cls')}", str(value).encode())
        for name, values in columns.items()
        for row, value in enumerate(values)
    ]
    return write_tar(path.with_suffix(".tar"), members)


@pytest.mark.parametrize("form", ["palette", "grey", "16-bit"])
@pytest.mark.parametrize("name", ["label", "mask", "regions"])
def test_mask_files_keep_their_ids(tmp_path, form, name):
    photo, mask = encoded(Image.new("RGB", (8, 8), (9, 90, 200)), "JPEG"), mask_file(form)
    features = {"info": {"features": {key: {"_type": "Image"} for key in (name, "pixel_values")}}}
    cells = {name: [{"bytes": mask, "path": None}], "pixel_values": [{"bytes": photo, "path": None}]}
    pq.write_table(pa.table(cells, metadata={"huggingface": json.dumps(features)}), tmp_path / "hub.parquet")
    write_hdf5(tmp_path / "a.h5", {"image": np.array([photo]), name: np.array([mask])})
    found = {
        tmp_path / "hub.parquet": name,
        parquet(tmp_path / "bare", image=[photo], **{name: [mask]}): name,
        write_tar(tmp_path / "a.tar", [("a.jpg", photo), (f"a.{name}.png", mask)]): f"{name}.png",
        write_tar(tmp_path / "b.tar", [("a.jpg", photo), ("a.png", mask)]): "png",
        tmp_path / "a.h5": name,
    }
    for path, column in found.items():
        dataset = pickle.loads(pickle.dumps(fl.read.detect(path)))
        assert dataset.source(column).column.kind == "mask" and dataset[0].image.shape == (8, 8, 3)
        np.testing.assert_array_equal(dataset.column(column)[0], IDS)


def test_an_array_of_ids_beside_an_image_is_a_mask(tmp_path):
    write_hdf5(tmp_path / "a.h5", {"images": IDS[None], "labels": IDS[None, None], "weights": IDS[None]})
    dataset = fl.read.hdf5(tmp_path / "a.h5")
    assert [dataset.source(name).column.kind for name in ("label", "weights")] == ["mask", "values"]


@pytest.mark.parametrize("write", [parquet, webdataset])
@pytest.mark.parametrize("form", ["{}-00000-of-00002", "{}/part-0", "set_{}_0"])
def test_splits_share_one_numbering(tmp_path, write, form):
    write(tmp_path / form.format("train"), label=["cow", "ant"])
    write(tmp_path / form.format("train").replace("0", "1", 1), label=["bee"])
    file = write(tmp_path / form.format("test"), label=["cow", "bee"])
    for test in (fl.read.detect(tmp_path, "test"), fl.read.detect(file)):
        assert (test.classes, test.column("label").tolist()) == (["ant", "bee", "cow"], [2, 1])


@pytest.mark.parametrize("write", [parquet, webdataset])
def test_labels_and_clients_as_people_write_them(tmp_path, write):
    dataset = fl.read.detect(write(tmp_path / "a", label=[1.0, 0.0], client=["1.0", "1"]))
    assert (dataset.column("label").dtype, dataset.column("label").tolist()) == (np.int64, [1, 0])
    assert dataset.column("client").tolist() == ["1", "1"]
    several = fl.read.detect(write(tmp_path / "b", label=["rust", "scab", "scab rust"]))
    assert (several.classes, several.column("label").tolist()) == (["rust", "scab"], [[1, 0], [0, 1], [1, 1]])
    with pytest.raises(fl.DataError, match="label is missing"):
        fl.read.detect(path := write(tmp_path / "c", label=["NA", "cat"], txt=["a", "b"]))
    kept = getattr(fl.read, write.__name__)(path, missing="drop")
    assert (kept.classes, pickle.loads(pickle.dumps(kept)).column("txt").tolist()) == (["cat"], ["b"])


@pytest.mark.parametrize("write", [parquet, webdataset])
def test_a_split_with_one_label_a_row_is_multi_hot_like_the_others(tmp_path, write):
    write(tmp_path / "train", label=["rust", "scab", "scab rust"])
    assert fl.read.detect(write(tmp_path / "test", label=["scab"])).column("label").tolist() == [[0, 1]]


def test_masks_named_label_move_with_their_image(tmp_path):
    path = parquet(tmp_path / "a", image=[flat_picture(9)], label=[mask_file("palette")])
    dataset = fl.read.parquet(path).with_column("image", IDS[None])
    [batch] = fl.Loader(dataset, 1, transform=[fl.transforms.RandomVerticalFlip(1)])
    np.testing.assert_array_equal(batch.label[0], IDS[::-1])


def test_inputs_come_before_labels_and_are_not_editable(tmp_path):
    x, y = [[0.5, 1.5]], [3]
    torch.save({"labels": torch.tensor(y), "features": torch.tensor(x)}, tmp_path / "a.pt")
    torch.save((torch.tensor(x), torch.tensor(y)), tmp_path / "b.pt")
    paths = [
        write_leaf(tmp_path / "a.json", {"u": (x, y)}),
        parquet(tmp_path / "a", id=[7], label=y, vector=x),
        write_hdf5(tmp_path / "a.h5", {"label": y, "signal": x}),
        tmp_path / "a.pt",
        tmp_path / "b.pt",
    ]
    for dataset in map(fl.read.detect, paths):
        assert [value.tolist() for value in dataset[0][:2]] == [x[0], y[0]]
        assert not any(dataset.source(name).column.editable for name in dataset.columns)


@pytest.mark.parametrize("form", ["ragged", "strings", "opaque", "padded"])
def test_image_files_in_hdf5(tmp_path, form):
    black = encoded(Image.new("RGB", (8, 8)), "BMP")  # It ends in zeros.
    files = [flat_picture(40), black, encoded(Image.new("RGB", (8, 8), (200,) * 3), "JPEG")]
    fixed = np.array(files)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if form == "ragged":
            cells = file.create_dataset("jpeg", (3,), h5py.vlen_dtype(np.uint8))
            for row, content in enumerate(files):
                cells[row] = np.frombuffer(content, np.uint8)
        else:
            views = {"strings": fixed, "opaque": fixed.view(f"V{fixed.itemsize}")}
            file["jpeg"] = views.get(form, fixed.view(np.uint8).reshape(3, -1))
    assert [row.image.max() for row in fl.read.hdf5(tmp_path / "a.h5")] == [40, 0, 200]
