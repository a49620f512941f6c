import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

import feedline as fl
from feedline.read import hdf5_scan
from tests.support.formats import random_images, write_hdf5

STORAGES = {
    "contiguous": {},
    "user block": {"file_options": {"userblock_size": 512}},
    "newest": {"file_options": {"libver": "latest"}},
    "chunked": {"chunks": True},
    "gzip": {"compression": "gzip", "shuffle": True},
    "lzf": {"compression": "lzf"},
}


def sites(dtype=np.uint8):
    """Arrays by path, and the images and labels in client order. Odd sizes leave later arrays unaligned."""
    sizes = {"10": 3, "2": 1, "site": 5}
    images = [random_images(size, 7, 5, 3, dtype=dtype, seed=size) for size in sizes.values()]
    labels = [np.linspace(0.5, size, size, dtype=np.float32) for size in sizes.values()]
    arrays = {}
    for client, x, y in reversed(list(zip(sizes, images, labels, strict=True))):
        arrays[f"examples/{client}/flag"] = np.ones(len(x), bool)
        arrays |= {f"examples/{client}/pixels": x, f"examples/{client}/label": y}
    return arrays, np.concatenate(images), np.concatenate(labels)


@pytest.mark.parametrize("dtype", ["u1", "<f4", ">f4", "f8", "u2"])
@pytest.mark.parametrize("storage", STORAGES)
def test_clients_in_every_storage(tmp_path, storage, dtype):
    arrays, images, labels = sites(dtype)
    pickled = pickle.dumps(fl.read.hdf5(write_hdf5(tmp_path / "a.h5", arrays, **STORAGES[storage])))
    dataset = pickle.loads(pickled)
    assert len(pickled) < 1000
    assert dataset.columns == ("image", "label", "flag", "client")
    assert np.array_equal(dataset.column("image"), images)
    assert np.array_equal(dataset.subset([8, 3, 3, 2]).column("image"), images[[8, 3, 3, 2]])
    assert np.array_equal(dataset.column("label"), labels)
    assert dataset.column("label").dtype == np.float32
    assert dataset.column("flag").all()
    assert dataset.column("client").tolist() == ["10"] * 3 + ["2"] + ["site"] * 5
    assert dataset.source("image").column.resident == (dtype in ("u1", "<f4"))


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("storage", ["contiguous", "gzip"])
def test_the_loader_s_threads_see_what_a_serial_read_does(tmp_path, storage, dtype):
    arrays, images, _ = sites(dtype)
    path = write_hdf5(tmp_path / "a.h5", arrays, **STORAGES[storage])
    if storage == "contiguous":
        with h5py.File(path) as file:
            assert any(site["pixels"].id.get_offset() % 4 for site in file["examples"].values())
    loader = fl.Loader(
        fl.read.hdf5(path), 2, shuffle=True, threads=4, layout="hwc", columns=["image", "index"]
    )
    got, rows = map(np.concatenate, zip(*loader, strict=True))
    assert sorted(rows) == list(range(9))
    np.testing.assert_allclose(got, images[rows] / (255 if dtype == np.uint8 else 1), rtol=1e-6)


def test_contiguous_images_are_not_copied(tmp_path, cache_folder):
    arrays = {f"examples/{client}/pixels": random_images(40, 64, 64, seed=client) for client in range(3)}
    column = fl.read.hdf5(write_hdf5(tmp_path / "a.h5", arrays)).source("image").column
    assert sum(file.stat().st_size for file in cache_folder.rglob("*") if file.is_file()) < 5000
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(column.item, range(120))), np.concatenate(list(arrays.values())))


def test_clients_stored_in_different_ways_and_read_in_slabs(tmp_path, monkeypatch):
    monkeypatch.setattr(hdf5_scan, "_SLAB_BYTES", 100)
    images = random_images(30, 6, 6)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for client, chunks in enumerate([None, (3, 2, 2), None]):
            file.create_dataset(f"examples/{client}/pixels", data=images[10 * client :][:10], chunks=chunks)
    assert np.array_equal(fl.read.hdf5(tmp_path / "a.h5").column("image"), images)


@pytest.mark.parametrize("storage", ["contiguous", "gzip"])
def test_flat_files(tmp_path, storage):
    images = random_images(4, 3, 8, 9)
    arrays = {"images": images, "labels": np.arange(4, dtype="u1"), "val/x": images[:2], "val/y": [1, 0]}
    path = write_hdf5(tmp_path / "a.h5", arrays, **STORAGES[storage])
    dataset = fl.read.hdf5(path)
    assert dataset.columns == ("image", "label")
    assert np.array_equal(dataset.column("image"), images.transpose(0, 2, 3, 1))
    assert dataset.column("label").dtype == np.int64
    assert fl.read.hdf5(path, "val", columns={"label": "y", "image": "x"})[0].label == 1


def test_strings_ragged_rows_and_empty_clients(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["examples/a/words"] = np.array([b"x", "né".encode()])
        file["examples/b/words"] = file["examples/b/ids"] = np.zeros(0)
        file["examples/c/words"] = ["a longer one"]
        file.create_group("examples/d")
        for client, rows in {"a": [[1], [2, 3]], "c": [[4, 5, 6]]}.items():
            ids = file.create_dataset(f"examples/{client}/ids", (len(rows),), h5py.vlen_dtype("i4"))
            for place, row in enumerate(rows):
                ids[place] = row
    dataset = fl.read.hdf5(tmp_path / "a.h5")
    assert dataset.column("words").tolist() == ["x", "né", "a longer one"]
    assert [row.ids.tolist() for row in dataset] == [[1], [2, 3], [4, 5, 6]]
    assert dataset.source("client").column.names.tolist() == ["a", "b", "c", "d"]


def test_real_shakespeare(real_data):
    path = real_data / "tff" / "shakespeare_test.h5"
    dataset = fl.read.hdf5(path)
    with h5py.File(path) as file:
        expected = [
            (text.decode(), id) for id, group in file["examples"].items() for text in group["snippets"][:]
        ]
    assert [tuple(row) for row in dataset] == expected
    assert (len(dataset), len(fl.partition.by_column(dataset, "client").ids)) == (2356, 715)


@pytest.mark.parametrize("how", ["link", "virtual"])
def test_other_files_are_read_and_watched(tmp_path, how):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if how == "link":
            file["pixels"] = h5py.ExternalLink("part.h5", "x")
        else:
            layout = h5py.VirtualLayout((2, 4, 4), "u1")
            layout[:] = h5py.VirtualSource("part.h5", "x", (2, 4, 4))
            file.create_virtual_dataset("pixels", layout)
    for seed in range(2):
        images = random_images(2, 4, 4, seed=seed)
        write_hdf5(tmp_path / "part.h5", {"x": images, "padding": np.zeros(seed * 99)})
        assert np.array_equal(fl.read.hdf5(tmp_path / "a.h5").column("image"), images)
    (tmp_path / "part.h5").unlink()
    with pytest.raises(fl.DataError, match=r"a\.h5"):
        fl.read.hdf5(tmp_path / "a.h5")


_GREY = np.zeros((2, 4, 4), np.uint8)


@pytest.mark.parametrize("storage", ["contiguous", "gzip"])
@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"pixels": _GREY.astype("f4"), "label": [0, 1]}, "uint8 in client 'a', but float32 in client 'b'"),
        ({"pixels": _GREY, "label": [0.5, 1]}, "int64 in client 'a', but float64 in client 'b'"),
        ({"pixels": _GREY[:, :3], "label": [0, 1]}, r"\(4, 4\) in client 'a', but \(3, 4\) in client 'b'"),
        ({"pixels": _GREY, "label": [0]}, "client 'b' differ in length"),
        ({"pixels": _GREY}, "client 'b' has no array 'label'"),
        ({"pixels": _GREY, "label": [0, 1], "age": [1, 2]}, "client 'b' has the fields"),
    ],
)
def test_sites_that_disagree(tmp_path, storage, second, cause):
    arrays = {"examples/a/pixels": _GREY, "examples/a/label": [0, 1]}
    arrays |= {f"examples/b/{name}": values for name, values in second.items()}
    with pytest.raises(fl.DataError, match=rf"a\.h5.*{cause}"):
        fl.read.hdf5(write_hdf5(tmp_path / "a.h5", arrays, **STORAGES[storage]))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"train/x": [1]}, "name it with group="),
        ({f"image{number}": _GREY for number in range(300)}, "300 fields"),
        ({"x": np.zeros(0)}, "no examples"),
        ({"pixels": np.zeros((2, 784))}, "images are"),
        ({"x": np.zeros(2, "i4,f4")}, "must be numbers or one string"),
        ({"x": np.array([b"a\xc3", b"\xa9b"])}, "not UTF-8"),
    ],
)
def test_files_that_are_no_data_set(tmp_path, arrays, cause):
    with pytest.raises(fl.DataError, match=rf"a\.h5.*{cause}"):
        fl.read.hdf5(write_hdf5(tmp_path / "a.h5", arrays))


@pytest.mark.parametrize("chunks", [None, True])
def test_a_shape_that_claims_terabytes(tmp_path, chunks):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("pixels", (10**9, 64, 64), "u1", chunks=chunks)
    with pytest.raises(fl.DataError, match="claims shape"):
        fl.read.hdf5(tmp_path / "a.h5")


def test_a_file_shortened_before_or_after_opening(tmp_path):
    path = write_hdf5(tmp_path / "a.h5", {f"examples/{n}/pixels": random_images(9, 64, 64) for n in range(2)})
    dataset = fl.read.hdf5(path)
    os.truncate(path, 20_000)
    with pytest.raises(fl.DataError, match=r"a\.h5 has been shortened"):
        dataset[17]
    with pytest.raises(fl.DataError, match=r"a\.h5 has been shortened"):
        dataset.source("image").column.open_images(np.array([17]))
    with pytest.raises(fl.DataError, match=r"a\.h5.*truncated"):
        fl.read.hdf5(path)


def _chunked(group, name, values):
    group.create_dataset(name, data=values, chunks=True)


def _unwritten(group, name, values):
    group.create_dataset(name, values.shape, values.dtype, fillvalue=3)


def _annotated(group, name, values):
    group[name] = values
    group[name].attrs.update({f"note{number}": np.arange(40) for number in range(9)})


def _soft(group, name, values):
    group.file[name] = values
    group[name] = h5py.SoftLink(f"/{name}")


def _external(group, name, values):
    path = f"{group.file.filename}.{name}"
    with h5py.File(path, "w") as other:
        other[name] = values
    group[name] = h5py.ExternalLink(path, name)


@pytest.mark.parametrize("options", [{}, {"libver": "latest"}, {"userblock_size": 512}])
@pytest.mark.parametrize(
    "unusual", [h5py.Group.__setitem__, _chunked, _unwritten, _annotated, _soft, _external]
)
def test_many_clients_read_as_h5py_reads_them_whatever_one_of_them_is_like(tmp_path, options, unusual):
    with h5py.File(tmp_path / "a.h5", "w", **options) as file:
        for client, count in enumerate([0, 2, 5, 1, 0, 3, 4, 2]):
            group = file.create_group(f"examples/{client}")
            fields = {
                "pixels": random_images(count, 5, 5, seed=client),
                "label": np.arange(count, dtype=">i2"),
            }
            for name, values in fields.items():
                (unusual if client == 5 else h5py.Group.__setitem__)(group, name, values)
    dataset = fl.read.hdf5(tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        for name, field in {"image": "pixels", "label": "label"}.items():
            expected = np.concatenate([group[field][:] for group in file["examples"].values()])
            assert np.array_equal(dataset.column(name), expected)
    assert "".join(dataset.column("client")) == "11222223555666677"


@pytest.mark.parametrize("track_times", [False, True])
def test_only_the_first_of_like_clients_is_opened(tmp_path, monkeypatch, track_times):
    arrays = {f"examples/{client}/pixels": random_images(client + 1, 5, 5) for client in range(9)}
    opened, original = [], h5py.h5d.open
    path = write_hdf5(tmp_path / "a.h5", arrays, track_times=track_times)
    monkeypatch.setattr(h5py.h5d, "open", lambda *arguments: opened.append(1) or original(*arguments))
    assert np.array_equal(fl.read.hdf5(path).column("image"), np.concatenate(list(arrays.values())))
    assert len(opened) == 1
