import os
import pickle
import struct

import numpy as np
import pytest

import feedline as fl

pytestmark = pytest.mark.kernels

IDS = np.random.default_rng(0).integers(50_257, size=1000)


def write_llmc(path, ids, magic=20240520, version=1, dtype="<u2"):
    header = np.zeros(256, "<i4")
    header[:3] = magic, version, len(ids)
    path.write_bytes(header.tobytes() + ids.astype(dtype).tobytes())


def write_megatron(path, ids, code=8, dtype="<u2"):
    lengths = np.array([10, len(ids) - 10], "<i4")
    pointers, documents = np.array([0, 10 * np.dtype(dtype).itemsize], "<i8"), np.arange(3, dtype="<i8")
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, 2, 3)
    path.with_suffix(".idx").write_bytes(
        header + lengths.tobytes() + pointers.tobytes() + documents.tobytes()
    )
    ids.astype(dtype).tofile(path)


def test_windows_run_across_files_of_every_kind(tmp_path):
    parts = np.split(IDS, [100, 103, 300, 500, 700, 900])
    parts[0].astype("<u2").tofile(tmp_path / "0.bin")
    write_llmc(tmp_path / "1.bin", parts[1])
    write_llmc(tmp_path / "2.bin", parts[2], 20240801, 7, "<u4")
    np.save(tmp_path / "3.npy", parts[3].reshape(-1, 20))
    write_megatron(tmp_path / "4.bin", parts[4])
    write_megatron(tmp_path / "5.bin", parts[5], 4, "<i4")
    np.save(tmp_path / "6.npy", parts[6].astype(">i4"))
    for paths in (tmp_path, str(tmp_path / "*"), sorted([*tmp_path.glob("*.bin"), *tmp_path.glob("*.npy")])):
        assert fl.text.tokens(paths).tokens.tolist() == IDS.tolist()
    windows = pickle.loads(pickle.dumps(fl.text.tokens(tmp_path).windows(37)))
    [(inputs, targets)] = fl.Loader(windows, 27)
    assert (inputs.ravel().tolist(), targets.ravel().tolist()) == (IDS[:-1].tolist(), IDS[1:].tolist())
    for name in ("5", "5.idx"):
        assert fl.text.tokens(tmp_path / name).tokens.tolist() == parts[5].tolist()


@pytest.mark.parametrize(
    ("dtype", "vocab"), [("<u2", 50_257), ("<u2", 4), ("<u4", 65), ("<u4", 200_000), ("<i8", 50_257)]
)
def test_the_type_of_a_raw_file_is_told_by_its_ids(tmp_path, dtype, vocab):
    ids = np.random.default_rng(0).integers(vocab, size=500)
    ids.astype(dtype).tofile(tmp_path / "train.bin")
    for named in (None, dtype):
        assert fl.text.tokens(tmp_path / "train.bin", named).tokens.tolist() == ids.tolist()


@pytest.mark.parametrize(
    ("content", "dtype", "message"),
    [
        (IDS.astype("<u2").tobytes()[:-1], None, "at byte 1,998, is incomplete"),
        (IDS.astype("<u2").tobytes(), "uint32", "token 0: .* two ids side by side"),
        (IDS.astype("<u4").tobytes(), "uint16", "from token 1 on.*uint32"),
        (np.array([5, 6, -7], "<i2").tobytes(), "int16", r"token 2 \(byte 4\): the id -7"),
        (b"\x93NUMPY\x01\x00\x05\x00{'a((", None, "damaged header"),
        (b"", None, "is empty"),
    ],
    ids=range(6),
)
def test_a_file_that_does_not_fit_its_type_names_the_place(tmp_path, content, dtype, message):
    (tmp_path / "bad.bin").write_bytes(content)
    with pytest.raises(fl.DataError, match=rf"bad\.bin.*{message}"):
        fl.text.tokens(tmp_path / "bad.bin", dtype)


@pytest.mark.parametrize("write", [write_llmc, write_megatron])
def test_a_header_is_checked_against_the_file(tmp_path, write):
    write(path := tmp_path / "a.bin", IDS)
    with pytest.raises(fl.DataError, match="uint16, not uint32"):
        fl.text.tokens(path, "uint32")
    os.truncate(path, path.stat().st_size - 2)
    with pytest.raises(fl.DataError, match=r"a\.bin ends at byte .* the 1,000 uint16 ids"):
        fl.text.tokens(path)


def test_a_stray_id_is_an_error_on_loading(tmp_path):
    ids = np.tile(IDS, 200).astype("<u2")
    ids[100_000] = 60_000
    ids.tofile(tmp_path / "a.bin")
    windows = fl.text.tokens(tmp_path / "a.bin", vocab_size=50_257).windows(1000)
    with pytest.raises(fl.DataError, match=r"a\.bin, token 100,000 .* the id 60,000"):
        list(fl.Loader(windows, 50))
    kept = np.concatenate([batch.target for batch in fl.Loader(windows, 50, on_error="skip")])
    assert np.array_equal(kept[:-1], np.delete(ids[1:-999].reshape(-1, 1000), [99, 100], axis=0))


def test_a_file_that_is_shortened_between_reads(tmp_path):
    np.tile(IDS, 200).astype("<u2").tofile(tmp_path / "a.bin")
    windows = fl.text.tokens(tmp_path / "a.bin").windows(1000)
    os.truncate(tmp_path / "a.bin", 100)
    with pytest.raises(fl.DataError, match=r"a\.bin has been shortened"):
        windows[150]


def test_splits_stay_apart_and_files_hold_no_descriptors(tmp_path):
    import psutil

    for number in range(100):
        write_llmc(tmp_path / f"web_{'train' if number else 'val'}_{number:06}.bin", IDS[:10])
    with pytest.raises(fl.DataError, match="split="):
        fl.text.tokens(tmp_path)
    corpus = fl.text.tokens(tmp_path, split="train")
    assert len(corpus) == 990
    assert not [file for file in psutil.Process().open_files() if "web_" in file.path]
