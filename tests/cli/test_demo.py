import numpy as np
import pytest
from PIL import Image
from threadpoolctl import threadpool_limits

from feedline.cli import demo
from tests.support.formats import cifar_files, flat_picture, write_folder, write_hdf5, write_tarball


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    """The installed command limits BLAS before NumPy loads. Here it is loaded already."""
    monkeypatch.setattr(demo, "_SECONDS_OF_LOADING", 0)
    with threadpool_limits(1):
        yield


def test_the_default_learns_digits_and_draws(feedline, tmp_path):
    result = feedline("demo --json -o pictures")
    assert result.json["accuracy"] > 0.88 and result.json["samples_per_second"] > 0
    assert "Round 100 of 100" in result.err
    for path in result.json["pictures"].values():
        assert len(Image.open(tmp_path / path).getcolors(1 << 20)) > 10


def test_all_of_fashion_mnist_passes_82_percent(feedline, fashion_mnist):
    report = feedline("demo --json", fashion_mnist).json
    assert [report[key] for key in ("train_rows", "test_rows", "clients", "alpha")] == [
        60_000,
        10_000,
        100,
        0.5,
    ]
    assert report["accuracy"] > 0.82


def test_cifar(feedline, tmp_path):
    write_tarball(tmp_path / "cifar.tar.gz", cifar_files()[0])
    shown = feedline("demo cifar.tar.gz --rounds 2").out
    assert "20 to train on, 4 to test on (the test split)" in shown and "samples/s" in shown


def test_class_folders_where_validation_lacks_a_class_and_a_file_is_bad(feedline, tmp_path):
    shades = {"black": 0, "grey": 120, "white": 240}
    files = {
        f"train/{name}/{row}.png": flat_picture(shades[name] + row) for name in shades for row in range(8)
    }
    files |= {f"val/{name}/0.png": flat_picture(shades[name]) for name in ("black", "white")}
    write_folder(tmp_path / "shades", files | {"train/grey/empty.png": b""})
    result = feedline("demo shades --rounds 30 --json")
    assert [result.json[key] for key in ("accuracy", "test_rows", "unreadable")] == [1, 2, 1]


def test_real_valued_labels_are_refused(feedline, tmp_path):
    write_hdf5(tmp_path / "ages.h5", {"image": np.zeros((9, 4, 4), np.uint8), "label": np.linspace(0, 1, 9)})
    result = feedline("demo ages.h5")
    assert result.code == 2 and "each have a class" in result.err
