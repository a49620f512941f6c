import os
import pickle

import numpy as np
import pytest

from feedline.errors import DataError
from feedline.io import reading
from feedline.io.files import Files
from tests.support.formats import write_folder

pytestmark = pytest.mark.kernels


@pytest.fixture(params=["kernel", "python"], autouse=True)
def either_reader(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(reading, "_HAS_LIBC", False)


def test_files_of_very_different_sizes(tmp_path):
    rng = np.random.default_rng(0)
    contents = {f"é/{size}": rng.bytes(size) for size in (5, 0, 70_000_000, 300, 900_000)}
    write_folder(tmp_path, contents)
    files = Files(tmp_path, [*contents, tmp_path / "é/5"])
    packed = pickle.loads(pickle.dumps(files)).read(np.array([0, 1, 2, 3, 4, 5]))
    assert [packed[place].tobytes() for place in range(6)] == [*contents.values(), contents["é/5"]]
    assert not packed.errors
    assert len(pickle.dumps(files)) < 2000


def test_what_cannot_be_read_is_named_and_leaves_no_descriptor_open(tmp_path):
    write_folder(tmp_path, {"good": b"abc", "folder/x": b"", "huge": b""})
    os.truncate(tmp_path / "huge", 2**31 + 1)
    os.mkfifo(tmp_path / "pipe")
    names = ["gone", "folder", "huge", "pipe", "good"]
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    packed = Files(tmp_path, names).read(np.arange(5))
    assert len(os.listdir("/dev/fd")) == before  # noqa: PTH208
    assert packed[4].tobytes() == b"abc"
    assert all(str(tmp_path / names[place]) in str(packed.errors[place]) for place in range(4))
    assert "No such file" in str(packed.errors[0])
    assert "2,147,483,649 bytes" in str(packed.errors[2])


def test_absolute_paths_need_no_root(tmp_path):
    write_folder(tmp_path, {"a": b"abc"})
    packed = Files(tmp_path / "gone", [tmp_path / "a", "a"]).read(np.arange(2))
    assert packed[0].tobytes() == b"abc"
    assert list(packed.errors) == [1]


def test_a_name_with_a_nul(tmp_path):
    with pytest.raises(DataError, match="NUL"):
        Files(tmp_path, ["a\0b"])
