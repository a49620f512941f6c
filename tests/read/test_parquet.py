import datetime
import io
import json
import pickle
import shutil
import sys
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline.read import parquet_pages
from feedline.read.parquet_table import Table
from tests.support.shards import assert_holds, picture, png, write_parquet

pytestmark = pytest.mark.kernels


def written(tmp_path, columns, **options):
    pq.write_table(pa.table(columns), tmp_path / "a.parquet", **options)
    return tmp_path / "a.parquet"


def byte_strings():
    """Noise, repeats, values that compress well, nulls and empty ones; some span several Snappy blocks."""
    random = np.random.default_rng(0)
    sizes = [0, 1, 300, 65_532, 65_536, 150_000, *random.integers(40_000, size=30)]
    values = [random.bytes(size) for size in sizes] + [random.bytes(50) * 2000, bytes(70_000), None, None]
    return [values[place] for place in random.integers(len(values), size=120)]


def test_hugging_face_layout_across_files(tmp_path):
    for shard in range(3):
        numbers = range(40 * shard, 40 * shard + 40)
        write_parquet(tmp_path / f"train-{shard}.parquet", numbers, image="img", label="species")
    write_parquet(tmp_path / "test-0.parquet", range(3), image="img", label="species")
    with pytest.raises(fl.DataError, match="split="):
        fl.read.parquet(tmp_path)
    dataset = fl.read.parquet(tmp_path, split="train")
    assert (dataset.columns, dataset.classes) == (("image", "label"), list("abcde"))
    assert dataset.source("image").column.blocks.tolist() == [0, 16, 32, 40, 56, 72, 80, 96, 112, 120]
    assert_holds(dataset, range(120))
    pickled = pickle.dumps(dataset)
    assert len(pickled) < 2000
    assert_holds(pickle.loads(pickled), range(120))


@pytest.mark.parametrize("compression", ["none", "snappy"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("dictionary", [False, True])
@pytest.mark.parametrize("form", ["struct", "binary", "required"])
def test_values_are_read_singly(tmp_path, monkeypatch, compression, version, dictionary, form):
    values = [value for value in byte_strings() if value is not None or form != "required"]
    table = pa.table({"data": values}, pa.schema([pa.field("data", pa.binary(), form != "required")]))
    if form == "struct":
        table = pa.table({"data": [(value and {"bytes": value, "path": "x"}) or None for value in values]})
        values = [value or None for value in values]
    pages = {"data_page_size": 200_000, "dictionary_pagesize_limit": 300_000, "write_batch_size": 7}
    options = {"compression": compression, "data_page_version": version, "use_dictionary": dictionary}
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=50, **pages, **options)
    monkeypatch.delattr(Table, "read")
    order = np.random.default_rng(1).permutation(len(values))
    found = fl.read.parquet(tmp_path / "a.parquet").subset(order).column("data")
    assert found.tolist() == [values[row] for row in order]


@pytest.mark.parametrize("limit", ["0", "1"])
@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zstd"},
        {"compression": "gzip"},
        {"use_dictionary": False, "column_encoding": "DELTA_LENGTH_BYTE_ARRAY"},
    ],
)
def test_other_storage_is_decoded_once_a_row_group(tmp_path, monkeypatch, options, limit):
    monkeypatch.setenv("FEEDLINE_REMOTE_CACHE_GB", limit)
    values, reads, read = byte_strings(), [], Table.read
    monkeypatch.setattr(Table, "read", lambda *arguments: reads.append(1) or read(*arguments))
    dataset = fl.read.parquet(written(tmp_path, {"data": values}, row_group_size=50, **options))
    for row in np.random.default_rng(1).permutation(120):
        assert dataset[row].data == values[row]
    assert len(reads) == 3


@pytest.mark.parametrize("compression", ["none", "snappy"])
def test_damaged_pages_never_point_outside_their_chunk(tmp_path, compression):
    random = np.random.default_rng(0)
    values = [random.bytes(9) * int(repeats) for repeats in random.integers(1, 9, size=12)] + [None]
    path = written(tmp_path, {"data": values}, compression=compression, write_statistics=False)
    size = pq.read_metadata(path).row_group(0).column(0).total_compressed_size
    whole, codec, refused = path.read_bytes(), compression.upper().replace("NONE", "UNCOMPRESSED"), 0
    for _ in range(1500):
        content = bytearray(whole)
        content[random.integers(4, 4 + size)] = random.integers(256)
        entries = parquet_pages.locate_values(io.BytesIO(content), 4, 4 + size, 13, 1, codec)
        refused += entries is None
        if entries is not None:
            assert (entries[:, :4] >= 0).all() and (entries[:, 0] <= entries[:, 1]).all()
            assert entries[:, 1].max() <= 4 + size
    assert 0 < refused < 1500


def test_columns_of_every_kind(tmp_path):
    columns = {
        "small": pa.array([1, 2, 3], pa.int8()),
        "real": [0.5, None, 2.0],
        "flag": [True, False, True],
        "text": ["caf\xe9", "", "x"],
        "coded": pa.array(["a", "b", "a"]).dictionary_encode(),
        "tokens": [[1], [2, 3], []],
        "vector": [[1.0, 2.0]] * 3,
        "boxes": [[[1, 2]], [[3, 4], [5, 6]], [[7, 8]]],
        "uneven": [[[1]], [[1]], [[1, 2]]],
        "gaps": [1, 2, None],
        "caption": ["a", "b", None],
        "nested": [{"a": 1, "b": ["x"]}] * 3,
        "day": [datetime.date(2020, 1, 2)] * 3,
        "index": [7, 8, 9],
    }
    dataset = fl.read.parquet(written(tmp_path, columns, row_group_size=2))
    for name in ("flag", "text", "vector", "uneven", "gaps", "caption", "nested"):
        assert dataset.column(name).tolist() == columns[name]
    assert dataset.column("small").dtype == np.int8
    np.testing.assert_array_equal(dataset.column("real"), [0.5, np.nan, 2])
    assert dataset.column("coded").tolist() == ["a", "b", "a"]
    assert [row.tokens.tolist() for row in dataset] == columns["tokens"]
    assert [row.boxes.tolist() for row in dataset] == columns["boxes"]
    assert dataset[0].day == "2020-01-02"
    assert dataset.column("index").tolist() == [0, 1, 2] and dataset[2].index_column == 9


def test_pixels_stored_as_nested_lists(tmp_path):
    pixels = pa.array([picture(0).tolist()] * 2, pa.list_(pa.list_(pa.list_(pa.uint8()))))
    np.testing.assert_array_equal(fl.read.parquet(written(tmp_path, {"image": pixels}))[1].image, picture(0))


def test_string_labels_share_one_class_map(tmp_path):
    path = written(tmp_path, {"photo": [png(0), png(1)], "kind": ["dog", "bee"]})
    dataset = fl.read.parquet(path, image="photo", label="kind")
    assert (dataset.classes, dataset.column("label").tolist()) == (["bee", "dog"], [1, 0])
    assert fl.read.parquet(path, label="kind", classes=["ant", "bee", "dog"]).column("label").tolist() == [
        2,
        1,
    ]
    with pytest.raises(fl.DataError, match=r"row 0 of .*a\.parquet: the class 'dog'"):
        fl.read.parquet(path, label="kind", classes=["bee"])
    with pytest.raises(fl.DataError, match="Did you mean 'photo'"):
        fl.read.parquet(path, image="phot")


def test_nulls_are_named(tmp_path):
    images = [{"bytes": png(0), "path": None}, {"bytes": None, "path": "1.png"}]
    dataset = fl.read.parquet(written(tmp_path, {"image": images}))
    np.testing.assert_array_equal(dataset[0].image, picture(0))
    with pytest.raises(fl.DataError, match=r"'image' in row 1 of .*a\.parquet is null"):
        dataset[1]
    with pytest.raises(fl.DataError, match=r"'label' in row 1 of .*a\.parquet is null"):
        fl.read.parquet(written(tmp_path, {"label": [1, None]}))


def test_shards_must_agree(tmp_path):
    write_parquet(tmp_path / "a.parquet", range(3))
    write_parquet(tmp_path / "b.parquet", range(3), classes="edcba")
    with pytest.raises(fl.DataError, match="name the classes of 'label' differently"):
        fl.read.parquet(tmp_path)
    write_parquet(tmp_path / "b.parquet", range(3), image="img")
    with pytest.raises(fl.DataError, match="not shards of one table"):
        fl.read.parquet(tmp_path)


def test_bad_files(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", range(32))
    whole = path.read_bytes()
    for content in (b"", b"<html>Sign in to the network</html>", whole[:-9], whole[len(whole) // 2 :]):
        path.write_bytes(content)
        with pytest.raises(fl.DataError, match=r"a\.parquet is (not a Parquet file|damaged)"):
            fl.read.parquet(path)[0]
    path.write_bytes(whole[:4] + bytes(40) + whole[44:])
    dataset = fl.read.parquet(path)
    np.testing.assert_array_equal(dataset[20].image, picture(20))
    with pytest.raises(fl.DataError, match=r"a\.parquet is damaged in row group 0"):
        dataset[0]
    with pytest.raises(fl.DataError, match="holds no rows"):
        fl.read.parquet(written(tmp_path, {"label": pa.array([], pa.int64())}))


def test_partitions_are_columns_and_unfinished_files_stay_out(tmp_path):
    columns = {
        "x": [1, 2, 3],
        "label": ["a/b", "c", "c"],
        "site": ["007", "7", "7"],
        "year": [1999, 2001, 2001],
    }
    table = pa.table(columns | {"split": ["train", "train", "test"]})
    pq.write_to_dataset(table, tmp_path, ["split", "label", "site", "year"])
    pq.write_to_dataset(table, tmp_path / "_temporary/0", ["split", "label", "site", "year"])
    train, test = fl.read.detect(tmp_path), fl.read.parquet(tmp_path, split="test")
    assert [tuple(row) for row in train.select("x", "label", "site", "year")] == [
        (1, 0, "007", 1999),
        (2, 1, "7", 2001),
    ]
    assert (test.classes, test.column("label").tolist()) == (["a/b", "c"], [1])
    assert len(fl.read.parquet(tmp_path / "**/*.parquet")) == 3


@pytest.mark.parametrize("other", ["eval-0", "unsupervised-0", "train_extra-0", "validation/train-0"])
def test_other_splits_stay_out_of_training(tmp_path, other):
    (tmp_path / "validation").mkdir()
    write_parquet(tmp_path / "train-0.parquet", range(2))
    write_parquet(tmp_path / f"{other}.parquet", range(5, 9))
    for train in (
        fl.read.detect(tmp_path),
        fl.read.detect(tmp_path / "**/*.parquet"),
        fl.read.parquet(tmp_path, split="train"),
    ):
        assert_holds(train, range(2))
    with pytest.raises(fl.DataError, match="split="):
        fl.read.parquet(tmp_path)


def test_no_column_vanishes_and_none_needs_pandas(tmp_path, monkeypatch):
    moment = pa.array([1_000_000_001, None], pa.timestamp("ns", "Asia/Tokyo"))
    columns = {
        "fixed": (pa.array([b"a\0", None], pa.binary(2)), [b"a\0", None]),
        "coded": (pa.array([b"\xff", b"b"]).dictionary_encode(), [b"\xff", b"b"]),
        "facts": (pa.array([{"is_binary": True}, None]), [{"is_binary": True}, None]),
        "parts": (pa.array([[b"\xff"], []]), [[b"\xff"], []]),
        "sound": (pa.array([{"bytes": b"a", "rate": 8}] * 2), [{"bytes": b"a", "rate": 8}] * 2),
        "pairs": (pa.array([[("a", b"x")], None], pa.map_(pa.string(), pa.binary())), [[["a", b"x"]], None]),
        "moment": (moment, ["1970-01-01 00:00:01.000000001+00:00", None]),
        "span": (pa.array([[10**9], None], pa.list_(pa.duration("ns"))), [["0:00:01"], None]),
        "nothing": (pa.nulls(2), [None, None]),
        "a.b": (pa.array([1, 2]), [1, 2]),
    }
    path = written(tmp_path, {name: values for name, (values, _) in columns.items()})
    monkeypatch.setitem(sys.modules, "pandas", None)
    dataset = fl.read.parquet(path)
    assert {name: dataset.column(name).tolist() for name in dataset.columns} == {
        name: expected for name, (_, expected) in columns.items()
    }


def test_lists_of_images(tmp_path):
    features = {"info": {"features": {"pages": [{"_type": "Image"}]}}}
    pages = [[{"bytes": png(number), "path": None} for number in range(count)] for count in (2, 0)]
    pq.write_table(
        pa.table({"pages": pages}, metadata={"huggingface": json.dumps(features)}), tmp_path / "a.parquet"
    )
    first, second = fl.read.parquet(tmp_path / "a.parquet").column("pages")
    assert np.array_equal(first, [picture(0), picture(1)]) and second == []


def test_text_that_is_not_utf8(tmp_path):
    dataset = fl.read.parquet(written(tmp_path, {"text": pa.array([b"\xff"]).view(pa.string())}))
    with pytest.raises(fl.DataError, match=r"a\.parquet is damaged .*UTF8"):
        dataset[0]


def test_shards_whose_types_differ(tmp_path):
    pq.write_table(pa.table({"x": pa.array([1], pa.int8()), "note": [None]}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"note": ["a"], "x": [300]}), tmp_path / "1.parquet")
    assert [tuple(row) for row in fl.read.parquet(tmp_path)] == [(1, None), (300, "a")]


def test_a_footer_whose_total_is_zero(tmp_path):
    content = written(tmp_path, {"x": range(6)}).read_bytes()
    # The file's count of rows is the last number before its list of row groups.
    at = content.index(b"\x16\x0c\x19", len(content) - 8 - int.from_bytes(content[-8:-4], "little"))
    (tmp_path / "a.parquet").write_bytes(content[: at + 1] + b"\0" + content[at + 2 :])
    assert pq.read_metadata(tmp_path / "a.parquet").num_rows == 0
    assert fl.read.parquet(tmp_path).column("x").tolist() == list(range(6))


def test_a_large_row_group_is_decoded_in_slabs_and_again_when_they_are_gone(
    tmp_path, monkeypatch, cache_folder
):
    monkeypatch.setattr("feedline.read.parquet_cells._SLAB_BYTES", 100_000)
    monkeypatch.setattr("feedline.read.parquet_table._BYTES_AT_ONCE", 100_000)
    values = byte_strings() * 4
    options = {
        "compression": "zstd",
        "use_dictionary": False,
        "write_batch_size": 4,
        "data_page_size": 100_000,
    }
    dataset = fl.read.parquet(written(tmp_path, {"data": values}, **options))
    tracemalloc.start()
    assert dataset[119].data == values[119]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sum(map(len, filter(None, values))) / 2
    shutil.rmtree(cache_folder)
    assert dataset.column("data").tolist() == values


def test_columns_that_only_some_shards_have_are_null_in_the_others(tmp_path):
    added = {"weight": [0.5], "note": ["new"], "count": [7], "raw": [b"ab"], "tokens": [[1, 2]]}
    pq.write_table(pa.table({"x": [1, 2], "label": [0, 1]}), tmp_path / "part-0.parquet")
    pq.write_table(pa.table({"label": [1], **added, "x": [3]}), tmp_path / "part-1.parquet")
    data = fl.read.parquet(tmp_path)
    assert data.column("x").tolist() == [1, 2, 3] and data.column("label").tolist() == [0, 1, 1]
    assert np.array_equal(data.column("weight"), [np.nan, np.nan, 0.5], equal_nan=True)
    for name in ("note", "count", "raw", "tokens"):
        assert data.column(name).tolist() == [None, None, *added[name]]
    pq.write_table(pa.table({"x": [4]}), tmp_path / "part-2.parquet")
    with pytest.raises(fl.DataError, match=r"'label' in row 0 of .*part-2\.parquet is null"):
        fl.read.parquet(tmp_path)
    assert len(fl.read.parquet(tmp_path, missing="drop")) == 3
