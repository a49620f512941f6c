"""The readers of whole files and of image folders, given addresses."""

import json
import pickle
import struct
import time

import h5py
import numpy as np
import pytest

import feedline as fl
from feedline.io import cache
from feedline.io.cache import space
from tests.support.shards import assert_holds, picture, png


def write_hdf5(store, numbers):
    with h5py.File(store.folder / "a.h5", "w") as file:
        file["image"], file["label"] = [picture(number) for number in numbers], np.array(numbers) % 5
    store.publish()
    return lambda: fl.read.hdf5(f"{store.url}/a.h5", storage_options=store.options)


def write_classes(store):
    for number in range(20):
        file = (
            store.folder / "photos" / f"class {number % 5}" / ("deep" * (number >= 15)) / f"{number:02}.PNG"
        )
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(png(number))
    (store.folder / "photos" / "class 0" / "._00.PNG").write_bytes(b"clutter")
    (store.folder / "photos" / "class 0" / "notes.txt").write_bytes(b"clutter")
    store.publish()
    return sorted(range(20), key=lambda number: number % 5)


def test_a_file_is_fetched_once_for_each_version(store):
    assert_holds(write_hdf5(store, range(60))(), range(60))
    time.sleep(0.01)
    dataset = write_hdf5(store, range(60, 120))()
    store.server.requests.clear()
    assert_holds(pickle.loads(pickle.dumps(dataset)), range(60, 120))
    assert not store.server.downloads()


def test_a_pickle_holds_the_address_and_a_damaged_copy_is_replaced(s3):
    pickled = pickle.dumps(write_hdf5(s3, range(60))())
    (copy,) = space.home().rglob("a.h5")
    copy.write_bytes(bytes(copy.stat().st_size))
    assert_holds(pickle.loads(pickled), range(60))


@pytest.mark.parametrize("fault", ["cut", "whole"])
def test_cut_responses_and_ignored_ranges(web, fault):
    open_dataset = write_hdf5(web, range(60))
    web.server.fault = lambda request: (
        fault if fault == "whole" or len(web.server.requests) % 3 == 2 else None
    )
    assert_holds(open_dataset(), range(60))


def test_a_file_larger_than_the_cache_is_read_all_the_same(s3, monkeypatch):
    monkeypatch.setenv(cache.LIMIT_VARIABLE, "0.00001")
    assert_holds(write_hdf5(s3, range(60))(), range(60))


def test_idx_and_errors_that_name_the_address(store):
    (store.folder / "images").write_bytes(struct.pack(">4I", 0x803, 2, 1, 2) + bytes([1, 2, 3, 4]))
    (store.folder / "labels").write_bytes(struct.pack(">2I", 0x801, 2) + bytes([7, 8]))
    store.publish()
    images, labels = f"{store.url}/images", f"{store.url}/labels"
    dataset = fl.read.idx(images, labels, storage_options=store.options)
    assert dataset.column("image").ravel().tolist() == [1, 2, 3, 4] and dataset[1].label == 8
    with pytest.raises(fl.DataError, match=f"^{labels} holds an array"):
        fl.read.idx(labels, images, storage_options=store.options)


def test_a_folder_is_copied(store):
    (store.folder / "leaf" / "train").mkdir(parents=True)
    for user in "ab":
        content = {"users": [user], "num_samples": [1], "user_data": {user: {"x": [[0.5, 1]], "y": [3]}}}
        (store.folder / "leaf" / "train" / f"{user}.json").write_text(json.dumps(content))
    store.publish()
    dataset = fl.read.leaf(f"{store.url}/leaf", storage_options=store.options)
    assert dataset.column("client").tolist() == ["a", "b"]


def test_class_folders_are_read_an_image_at_a_time(store):
    numbers = write_classes(store)
    dataset = fl.read.image_folder(f"{store.url}/photos", storage_options=store.options)
    assert sum(path.endswith(".PNG") for path, _ in store.server.downloads()) <= 1
    assert dataset.classes == fl.read.image_folder(store.folder / "photos").classes
    assert_holds(dataset, numbers)
    assert_holds(pickle.loads(pickle.dumps(dataset)), numbers)


def test_a_failed_listing_loses_no_class(store):
    write_classes(store)
    store.server.fault = lambda request: (
        500 if "class 3" in request.path or "list-type" in request.args else None
    )
    with pytest.raises(ConnectionError):
        fl.read.image_folder(f"{store.url}/photos", storage_options=store.options)


def test_an_image_that_has_gone_is_a_bad_row(web):
    write_classes(web)
    dataset = fl.read.image_folder(f"{web.url}/photos")
    (web.folder / "photos" / "class 0" / "05.PNG").unlink()
    with pytest.raises(fl.DataError, match=r"05\.PNG does not exist"):
        dataset[1]


def test_an_image_table(store):
    write_classes(store)
    (store.folder / "table.csv").write_text("image,label\nclass 2/07,2\nclass 1/01.PNG,1\nnowhere,0\n")
    store.publish()
    arguments = f"{store.url}/table.csv", f"{store.url}/photos"
    with pytest.raises(fl.DataError, match=f"missing from {store.url}/photos: nowhere"):
        fl.read.image_table(*arguments, storage_options=store.options)
    assert_holds(fl.read.image_table(*arguments, missing="drop", storage_options=store.options), [7, 1])


def test_the_catalogue_wants_a_local_root(s3):
    with pytest.raises(ValueError, match="must be local"):
        fl.load("mnist", root=s3.url, download=False)
    assert not s3.server.requests


def test_text(s3):
    (s3.folder / "a.txt").write_text("to be or not to be\n")
    s3.publish()
    corpus = pickle.loads(pickle.dumps(fl.text.read(f"{s3.url}/a.txt", storage_options=s3.options)))
    np.testing.assert_array_equal(corpus.tokens, fl.text.read(s3.folder / "a.txt").tokens)
