import gzip
import io
import os
import pickle
import shutil
import subprocess
import tarfile

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.read import tar
from tests.support.shards import assert_holds, picture, png, samples, write_parquet, write_shards, write_tar


def test_real_shard_reads_as_the_webdataset_library_does(real_data):
    webdataset = pytest.importorskip("webdataset")
    path = real_data / "webdataset" / "sample.tgz"
    expected = list(webdataset.WebDataset(str(path), shardshuffle=False))
    dataset = fl.read.webdataset(path)
    assert len(dataset) == len(expected) == 90
    for row, sample in zip(dataset, expected, strict=True):
        assert (row.key, row.label) == (sample["__key__"], int(sample["cls"]))
        np.testing.assert_array_equal(row.image, Image.open(io.BytesIO(sample["png"])).convert("RGB"))


def test_real_shard_with_double_extensions(real_data):
    dataset = fl.read.webdataset(real_data / "webdataset" / "compressed.tar")
    assert dataset.column("key").tolist() == [f"compressed/000{number}" for number in (1, 2, 3)]
    assert dataset.column("txt").tolist() == ["hello\n", "world\n", "gzip\n"]


@pytest.mark.parametrize("named", ["", "shard-{00..02}.tar", "shard-{00,01,02}.tar", "*.tar", "**/s*.tar"])
def test_ways_to_name_shards(tmp_path, named):
    write_shards(tmp_path)
    (tmp_path / "._shard-00.tar").write_bytes(b"clutter")
    assert_holds(fl.read.webdataset(tmp_path / named), range(120))


def test_a_list_keeps_its_order_and_a_missing_shard_is_named(tmp_path):
    write_shards(tmp_path)
    dataset = fl.read.webdataset([tmp_path / "shard-02.tar", tmp_path / "shard-00.tar"])
    assert_holds(dataset, [*range(80, 120), *range(40)])
    with pytest.raises(FileNotFoundError, match=r"shard-03\.tar"):
        fl.read.webdataset(tmp_path / "shard-{00..03}.tar")
    with pytest.raises(ValueError, match="at most"):
        fl.read.webdataset(tmp_path / "{0..99999999999}.tar")


def test_a_folder_never_mixes_splits_unasked(tmp_path):
    write_tar(tmp_path / "set-train-0.tar", samples(range(4)))
    write_tar(tmp_path / "set-validation-0.tar", samples(range(4, 7)))
    with pytest.raises(fl.DataError, match="split="):
        fl.read.webdataset(tmp_path)
    assert_holds(fl.read.webdataset(tmp_path, split="train"), range(4))
    assert_holds(fl.read.webdataset(tmp_path, split="val"), range(4, 7))
    with pytest.raises(fl.DataError, match="'test'"):
        fl.read.webdataset(tmp_path, split="test")


@pytest.mark.parametrize("dialect", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_members_lie_where_tarfile_says(tmp_path, dialect):
    names = ["a.x", "d" * 90 + "/" + "e" * 90 + ".x", "caf\xe9/猫.x", "f" * 98 + ".x"]
    sizes = [0, 511, 512, 513]
    path = write_tar(tmp_path / "a.tar", zip(names, map(bytes, sizes), strict=True), format=dialect)
    with tarfile.open(path) as archive, path.open("rb") as stream:
        expected = [(item.name, item.offset_data, item.offset_data + item.size) for item in archive]
        assert list(tar.members(stream, path.stat().st_size, "a.tar")) == expected


@pytest.mark.skipif(not shutil.which("tar"), reason="needs the tar command")
def test_an_unsorted_archive_from_the_tar_command_with_links_and_clutter(tmp_path):
    for name, content in [*samples(range(3)), ("._00000.png", b"x"), ("README", b"x"), ("00005.cls", b"0")]:
        (tmp_path / name).write_bytes(content)
    (tmp_path / "00005.png").hardlink_to(tmp_path / "00000.png")
    names = sorted((f"./{path.name}" for path in tmp_path.iterdir()), key=lambda name: (name[-3:], name))
    subprocess.run(["tar", "cf", "all.tar", *names], cwd=tmp_path, check=True)
    assert_holds(fl.read.webdataset(tmp_path / "all.tar"), [0, 1, 2, 0])


def test_joined_archives_lose_nothing(tmp_path):
    parts = [write_tar(tmp_path / "part", samples(rows)).read_bytes() for rows in (range(3), range(5))]
    (tmp_path / "joined.tar").write_bytes(b"".join(parts))
    assert_holds(fl.read.webdataset(tmp_path / "joined.tar"), [*range(3), *range(5)])


@pytest.mark.parametrize("codec", ["gz", "bz2", "xz"])
def test_compressed_shards_survive_the_loss_of_their_copy(tmp_path, cache_folder, codec):
    path = write_tar(tmp_path / "a.tar", samples(range(9)), f"w:{codec}")
    dataset = fl.read.webdataset(path)
    # A mark of use may go from the folder while it is being deleted.
    shutil.rmtree(next(cache_folder.glob("*/inflated-*")), ignore_errors=True)
    assert not list(cache_folder.glob("*/inflated-*/"))
    assert_holds(dataset, range(9))
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(fl.DataError, match=r"a\.tar is truncated"):
        fl.read.webdataset(path)


def test_other_members_become_columns_and_pickles_stay_bytes(tmp_path):
    array = io.BytesIO()
    np.save(array, np.arange(3))
    bomb = b"cos\nsystem\n(S'false'\ntR."
    members = {
        "a.JPG": png(0),
        "a.seg.png": png(1),
        "a.json": b'{"box": [1, 2]}',
        "a.txt.gz": gzip.compress("\ufeffcaf\xe9".encode()),
        "a.npy": array.getvalue(),
        "a.pkl": bomb,
        "b.png": png(2),
    }
    dataset = fl.read.webdataset(write_tar(tmp_path / "a.tar", members.items()))
    assert dataset.columns == ("image", "key", "seg.png", "json", "txt", "npy", "pkl")
    np.testing.assert_array_equal(dataset.column("image"), [picture(0), picture(2)])
    assert dataset.column("json").tolist() == [{"box": [1, 2]}, None]
    assert dataset.column("txt").tolist() == ["caf\xe9", None]
    assert dataset.column("npy")[0].tolist() == [0, 1, 2]
    assert dataset.column("pkl")[0] == bomb
    with pytest.raises(fl.DataError, match=r"b\.seg\.png in .*a\.tar is missing"):
        dataset.column("seg.png")


def test_image_and_label_can_be_chosen(tmp_path):
    path = write_tar(tmp_path / "a.tar", [("a.jpg", png(0)), ("a.png", png(1)), ("a.age", b"31.5\r\n")])
    with pytest.raises(fl.DataError, match="image="):
        fl.read.webdataset(path)
    row = fl.read.webdataset(path, image="png", label="age")[0]
    assert row.label == 31.5 and (row.image == picture(1)).all() and (row.jpg == picture(0)).all()
    with pytest.raises(fl.DataError, match="Did you mean 'age'"):
        fl.read.webdataset(path, image="png", label="agee")


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("a.png", b""), ("a.png", b"")], r"a\.png twice"),
        ([("a.cls", b"\xff")], r"a\.cls in .* should hold a number"),
        ([("a.cls", b"1"), ("b.png", b"")], r"b\.cls in .* is missing"),
        ([("README", b"")], "holds no samples"),
        ([(f"a.x{number}.png", b"") for number in range(200)], "must not hold dots"),
    ],
)
def test_bad_samples(tmp_path, members, message):
    with pytest.raises(fl.DataError, match=message):
        fl.read.webdataset(write_tar(tmp_path / "a.tar", members))


def test_every_cut_and_a_damaged_header_is_refused(tmp_path):
    path = write_tar(tmp_path / "a.tar", samples(range(3)))
    whole = path.read_bytes()
    end = len(whole.rstrip(b"\0")) + 511
    damaged = whole[:2565] + b"!" + whole[2566:]
    for content in [b"<html>Sign in</html>", damaged, *(whole[:size] for size in range(0, end + 1, 128))]:
        path.write_bytes(content)
        with pytest.raises(fl.DataError, match=r"a\.tar is (truncated|not a tar file)"):
            fl.read.webdataset(path)


def test_a_header_that_claims_terabytes_is_refused(tmp_path):
    header = tarfile.TarInfo("a.png")
    header.size = 2**45
    (tmp_path / "a.tar").write_bytes(header.tobuf(tarfile.GNU_FORMAT) + bytes(4096))
    with pytest.raises(fl.DataError, match="truncated"):
        fl.read.webdataset(tmp_path / "a.tar")


def test_the_index_is_reused_until_the_shard_changes(tmp_path, monkeypatch):
    path = write_tar(tmp_path / "a.tar", samples(range(4)))
    dataset = fl.read.webdataset(path)
    with monkeypatch.context() as patch:
        patch.delattr(tar, "members")
        pickled = pickle.dumps(dataset)
        assert len(pickled) < 2000
        assert_holds(pickle.loads(pickled), range(4))
    write_tar(path, samples(range(4, 8)))
    os.utime(path, (1, 1))
    with pytest.raises(OSError, match="has changed"):
        dataset[0]
    assert_holds(fl.read.webdataset(path), range(4, 8))


def test_blocks_cut_shards_into_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("feedline.read.tar_members._BLOCK_BYTES", 10 * 3584)
    blocks = fl.read.webdataset(write_shards(tmp_path)).source("image").column.blocks
    assert blocks.tolist() == list(range(0, 121, 10))


def test_a_large_set_is_scanned_in_parts_that_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("feedline.read.tar_index._BYTES_WORTH_SHARING", 0)
    scanned, members = [], tar.members
    monkeypatch.setattr(tar, "members", lambda *given: scanned.append(given[-1]) or members(*given))
    write_shards(tmp_path)
    write_tar(tmp_path / "shard-03.tar", [])
    assert_holds(fl.read.webdataset(tmp_path), range(120))
    added = write_tar(tmp_path / "shard-04.tgz", [*samples(range(120, 130)), ("00129.txt", b"x")], "w:gz")
    dataset = fl.read.webdataset(tmp_path)
    assert_holds(dataset, range(130))
    assert dataset.column("txt").tolist() == [None] * 129 + ["x"]
    assert dataset.column("key").tolist() == [f"{number:05}" for number in range(130)]
    assert len(scanned) == 5 and scanned[-1] == str(added)
    monkeypatch.setenv("FEEDLINE_CACHE", str(added / "unwritable"))
    assert_holds(fl.read.webdataset(tmp_path), range(130))


@pytest.mark.parametrize(
    ("keys", "fields"),
    [
        (["../a", ".cache/b", "v1.0/c"], ["png", "cls"]),
        (["plain", "take 2.0", "other"], ["png", "cls", "seg.png"]),
        (["cat.0", "cat.1", "dog.0", "dog.1"], ["png", "cls"]),
        (["a", "a.1", "b", "c"], ["png", "cls"]),
        (["a_jpg.rf.f3", "a_jpg.rf.e4", "b_jpg.rf.d5", "c_jpg.rf.c6"], ["png", "cls"]),
        (["a", "b"], ["png", "0.npy", "1.npy"]),
    ],
)
def test_dots_in_keys(tmp_path, keys, fields):
    members = [(f"{key}.{field}", b"1" if field == "cls" else png(0)) for key in keys for field in fields]
    dataset = fl.read.webdataset(write_tar(tmp_path / "a.tar", members))
    assert dataset.column("key").tolist() == keys and len(dataset.columns) == len(fields) + 1
    assert len(dataset.column("image")) == len(keys)


def test_statistics_beside_the_shards(tmp_path):
    write_tar(tmp_path / "00000.tar", samples(range(4)))
    write_parquet(tmp_path / "00000.parquet", range(5))
    (tmp_path / "00000_stats.json").write_text("{}")
    assert_holds(fl.read.detect(tmp_path), range(4))
