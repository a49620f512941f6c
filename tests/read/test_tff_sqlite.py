import contextlib
import lzma
import pickle
import sqlite3

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.read.tf_example import BadExampleError, parse_examples
from tests.support.formats import random_images, tf_example, write_tff_sqlite

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("packing", [None, lzma.FORMAT_XZ, lzma.FORMAT_ALONE])
def test_cifar_with_interleaved_clients(tmp_path, cache_folder, packing):
    images, owners = random_images(6, 32, 32, 3), ["2", "10", "2", "10", "2", "2"]
    rows = [
        ("train", owner, {"coarse_label": row, "image": image, "label": 90 + row})
        for row, (owner, image) in enumerate(zip(owners, images, strict=True))
    ]
    path = write_tff_sqlite(tmp_path / "a?b.sqlite", [("test", "x", rows[0][2]), *rows], [("train", "idle")])
    if packing:
        path.write_bytes(lzma.compress(path.read_bytes(), packing, preset=0))
    dataset = pickle.loads(pickle.dumps(fl.read.tff_sqlite(path, "train")))
    assert dataset.columns == ("image", "label", "coarse_label", "client")
    assert dataset.column("image").dtype == np.uint8
    assert np.array_equal(dataset.column("image"), images)
    assert dataset.column("label").tolist() == list(range(90, 96))
    assert dataset.column("client").tolist() == owners
    assert dataset.source("client").column.names.tolist() == ["10", "2", "idle"]
    assert len(fl.read.tff_sqlite(path, "test")) == 1
    assert list(tmp_path.iterdir()) == [path]
    assert not list(cache_folder.rglob("scratch"))


def test_emnist_pixels_and_other_shapes(tmp_path):
    images = random_images(2, 28, 28, dtype=np.float32) / 255
    path = write_tff_sqlite(tmp_path / "a", [("all_train", "f", {"pixels": x, "label": 1}) for x in images])
    assert np.array_equal(fl.read.tff_sqlite(path, "all_train").column("image"), images)
    assert fl.read.tff_sqlite(path, "all_train", image_shape=(14, 56))[0].image.shape == (14, 56, 1)
    with pytest.raises(fl.DataError, match=r"784.*image_shape="):
        fl.read.tff_sqlite(path, "all_train", image_shape=(5, 5))
    with pytest.raises(fl.DataError, match=r"no split 'train', but \['all_train'\]"):
        fl.read.tff_sqlite(path, "train")


def test_text_and_ragged_features_over_many_batches(tmp_path):
    examples = [{"ids": list(range(1 + n // 700)), "score": -n, "tokens": "é" * (n % 4)} for n in range(2000)]
    path = write_tff_sqlite(tmp_path / "a", [("train", f"c{n % 7}", row) for n, row in enumerate(examples)])
    rows = [{"ids": r.ids.tolist(), "score": r.score, "tokens": r.tokens} for r in fl.read.tff_sqlite(path)]
    assert rows == examples


_FEATURES = st.fixed_dictionaries(
    {
        "text": st.binary(max_size=200),
        "whole": st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=30),
        "reals": st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=40),
    }
)


@settings(max_examples=40)
@given(st.lists(_FEATURES, min_size=1, max_size=5), st.booleans())
def test_examples_packed_or_not_and_in_any_key_order(examples, packed):
    messages = [
        tf_example(dict(sorted(row.items(), reverse=n % 2)), packed) for n, row in enumerate(examples)
    ]
    features = parse_examples(messages)
    assert list(features) == ["reals", "text", "whole"]
    for name, feature in features.items():
        assert feature.lengths.tolist() == [len(row[name]) for row in examples]
        assert feature.values.tolist() == [value for row in examples for value in row[name]]


def test_an_example_that_tensorflow_serialised():
    message = bytes.fromhex(
        "0a5d0a0a0a046e6f6e6512021a000a090a05756e73657412000a110a06746f6b656e7312070a050a036ec3a90a190a057363"
        "6f726512101a0e0a0cfdffffffffffffffff01ac020a160a06706978656c73120c120a0a080000003f0000803f"
    )
    values = {name: feature.values.tolist() for name, feature in parse_examples([message]).items()}
    assert values == {
        "none": [],
        "pixels": [0.5, 1],
        "score": [-3, 300],
        "tokens": [*"né".encode()],
        "unset": [],
    }


def test_damaged_examples_never_read_out_of_bounds():
    message = tf_example({"text": "hello", "whole": [1, 300, -1], "reals": [0.5, 2.0]})
    for length in range(1, len(message)):
        with pytest.raises(BadExampleError):
            parse_examples([message, message[:length]])
    for place in range(len(message)):
        for byte in (0, 0x0A, 0x7F, 0x80, 0xFF):
            with contextlib.suppress(BadExampleError):
                features = parse_examples([message[:place] + bytes([byte]) + message[place + 1 :]])
                assert all(len(feature.values) == feature.lengths[0] for feature in features.values())


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"\xff\xff", "client 'b' is not a tf.train.Example"),
        ({"other": 1}, "client 'b' lacks or repeats the feature 'label'"),
        ({"label": 0.5}, "another type of 'label'"),
    ],
)
def test_bad_rows_name_their_client(tmp_path, row, cause):
    path = write_tff_sqlite(tmp_path / "a.sqlite", [("train", "a", {"label": 1}), ("train", "b", row)])
    with pytest.raises(fl.DataError, match=rf"a\.sqlite.*{cause}"):
        fl.read.tff_sqlite(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("DELETE FROM examples WHERE client_id = 'b'", "client 'b' has 0 examples"),
        ("DELETE FROM client_metadata WHERE client_id = 'b'", "client 'b', whom client_metadata lacks"),
        ("DROP TABLE examples", "not TFF's examples"),
    ],
)
def test_tables_that_disagree(tmp_path, change, cause):
    path = write_tff_sqlite(tmp_path / "a", [("train", client, {"label": 1}) for client in "ab"])
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(change)
    with pytest.raises(fl.DataError, match=cause):
        fl.read.tff_sqlite(path)


@pytest.mark.parametrize("damage", [lambda d: b"<html>", lambda d: d[:5000], lambda d: lzma.compress(d)[:99]])
def test_damaged_files(tmp_path, damage):
    path = write_tff_sqlite(tmp_path / "a.sqlite", [("train", "a", {"label": 1})])
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(fl.DataError, match=r"a\.sqlite is (neither|truncated)"):
        fl.read.tff_sqlite(path)
