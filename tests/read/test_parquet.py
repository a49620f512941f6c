import datetime
import io
import pickle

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
    with pytest.raises(fl.DataError, match=r"row 0 of .*a\.parquet is 'dog'"):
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
