import gzip
import pickle

import numpy as np
import pytest

import feedline as fl
from feedline import catalog
from tests.support.formats import write_folder, zipped
from tests.support.mirror import idx_bytes, tarred

FIRST_LABELS = {
    "mnist": [5, 0, 4, 1, 9, 2, 1, 3],
    "fashion-mnist": [9, 0, 0, 3, 0, 2, 7, 2],
    "kmnist": [8, 7, 0, 1, 4, 2, 4, 8],
}


def idx_pair(labels, suffix=".gz", size=28):
    images = np.zeros((len(labels), size, size))
    arrays = {"train-images-idx3-ubyte": images, "train-labels-idx1-ubyte": labels}
    return {name + suffix: idx_bytes(array, bool(suffix)) for name, array in arrays.items()}


def labels_of(name, root, split="train"):
    return fl.load(name, split, root, download=False).column("label").tolist()


def test_names():
    assert catalog.entry("CIFAR-10") is catalog.entry("cifar10")
    for mistyped, hint in [
        ("cifra10", "Did you mean 'cifar10'"),
        ("emnist", "emnist-balanced"),
        ("?", "'ptb'"),
    ]:
        with pytest.raises(ValueError, match=hint):
            fl.load(mistyped)
    with pytest.raises(ValueError, match="Did you mean 'train'"):
        fl.load("mnist", "trian")
    with pytest.raises(ValueError, match=r"feedline\.text\.load"):
        fl.load("ptb")
    with pytest.raises(ValueError, match=r"feedline\.load"):
        fl.text.load("shakespeare")
    with pytest.raises(ValueError, match="upright= is for emnist"):
        fl.load("mnist", upright=False)


def test_every_entry_is_reachable_and_says_what_is_missing(tmp_path):
    for entry in catalog.entries():
        assert all(catalog.entry(name) is entry for name in (entry.name, *entry.aliases))
        for split in (*entry.splits, *entry.extras):
            with pytest.raises(FileNotFoundError, match=f"Put .* in .*{entry.folder}"):
                catalog.files(entry, split, tmp_path, download=False)


def test_torchvisions_folders_under_one_root(tmp_path):
    folders = {"mnist": "MNIST", "fashion-mnist": "FashionMNIST", "kmnist": "KMNIST"}
    for label, folder in enumerate(folders.values()):
        write_folder(tmp_path / folder / "raw", idx_pair([label], ""))
    assert [labels_of(name, tmp_path) for name in folders] == [[0], [1], [2]]
    assert labels_of("kmnist", tmp_path / "KMNIST" / "raw") == [2]
    assert fl.load("fashion-mnist", root=tmp_path).classes[1] == "Trouser"


@pytest.mark.parametrize("folder", ["", "downloads/old"])
@pytest.mark.parametrize("held", FIRST_LABELS)
def test_lookalikes_are_told_apart_by_content(tmp_path, held, folder):
    write_folder(tmp_path / folder, idx_pair(FIRST_LABELS[held]))
    assert labels_of(held, tmp_path) == FIRST_LABELS[held]
    for other in FIRST_LABELS.keys() - {held}:
        with pytest.raises(FileNotFoundError, match=f"but holds {held}"):
            labels_of(other, tmp_path)


def test_unknown_content_counts_in_the_root_but_not_in_anothers_folder(tmp_path):
    assert labels_of("kmnist", write_folder(tmp_path / "mine", idx_pair([3]))) == [3]
    write_folder(tmp_path / "MNIST" / "raw", idx_pair([4]))
    for root in (tmp_path, tmp_path / "MNIST" / "raw"):
        with pytest.raises(FileNotFoundError, match="not named after kmnist"):
            labels_of("kmnist", root)


def test_a_deliberate_stand_in_loads_with_a_warning(tmp_path):
    write_folder(tmp_path / "MNIST" / "raw", idx_pair(FIRST_LABELS["fashion-mnist"]))
    with pytest.warns(UserWarning, match="holds fashion-mnist"):
        assert labels_of("mnist", tmp_path)[0] == 9


def test_debians_fashion_mnist_has_other_hashes_and_the_stated_statistics(fashion_mnist, tmp_path):
    entry = catalog.entry("fashion-mnist")
    pixels = fl.load(entry, root=fashion_mnist.parent, download=False).column("image")
    shares, levels = np.bincount(pixels[::4].ravel()) / pixels[::4].size, np.arange(256) / 255
    mean = shares @ levels
    assert (mean, np.sqrt(shares @ (levels - mean) ** 2)) == pytest.approx(entry.mean + entry.std, abs=2e-3)
    write_folder(tmp_path, {path.name: path.read_bytes() for path in fashion_mnist.glob("t10k*")})
    with pytest.raises(FileNotFoundError, match="holds fashion-mnist"):
        labels_of("mnist", tmp_path, "test")


def test_the_real_mnist_as_unzipping_tools_leave_it(real_data, tmp_path):
    for path in (real_data / "mnist").glob("t10k*"):
        write_folder(
            tmp_path / "archive", {path.stem.replace("-idx", ".idx"): gzip.decompress(path.read_bytes())}
        )
    assert labels_of("mnist", tmp_path, "test")[:8] == [7, 2, 1, 0, 4, 1, 4, 9]


@pytest.mark.parametrize(
    ("files", "fault"), [(idx_pair([1], size=32), "shape"), (idx_pair([10]), "10 classes")]
)
def test_files_are_checked_by_structure(tmp_path, files, fault):
    with pytest.raises(fl.DataError, match=f"is not mnist: .*{fault}"):
        labels_of("mnist", write_folder(tmp_path, files))


def cifar_batch(*labels, keys=("labels",)):
    return pickle.dumps(
        {"data": np.zeros((len(labels), 3072), np.uint8), **{key: list(labels) for key in keys}}, 2
    )


CIFAR10 = {f"cifar-10-batches-py/data_batch_{number}": cifar_batch(number) for number in range(1, 6)}
CIFAR100 = {"cifar-100-python/train": cifar_batch(19, keys=("fine_labels", "coarse_labels"))}


def test_cifar_as_torchvision_and_paddle_leave_it(tmp_path):
    tarballs = {
        "cifar-10-python.tar.gz": tarred(CIFAR10, "gz"),
        "cifar-100-python.tar.gz": tarred(CIFAR100, "gz"),
    }
    write_folder(tmp_path / "paddle" / "dataset" / "cifar", tarballs)
    for root in (tmp_path / "paddle", write_folder(tmp_path / "torch", CIFAR10 | CIFAR100)):
        before = sorted(root.rglob("*"))
        assert labels_of("cifar10", root) == [1, 2, 3, 4, 5]
        hundred = fl.load("cifar100", root=root, download=False)
        assert (len(hundred.classes), hundred.classes[hundred[0].label]) == (100, "cattle")
        assert sorted(root.rglob("*")) == before


def test_the_root_may_be_the_archive_itself(tmp_path):
    write_folder(tmp_path, {"mine.tgz": tarred(CIFAR10, "gz"), "notes.txt": b""})
    assert labels_of("cifar10", tmp_path / "mine.tgz") == [1, 2, 3, 4, 5]
    with pytest.raises(fl.DataError, match="is not cifar100"):
        labels_of("cifar100", tmp_path / "mine.tgz")
    with pytest.raises(fl.DataError, match="give the folder"):
        labels_of("cifar10", tmp_path / "notes.txt")


def test_real_cifar_under_a_wide_root_and_pickled_by_reference(real_data):
    test = fl.load("cifar10", "test", real_data, download=False)
    assert len(pickled := pickle.dumps(test)) < 1000
    assert pickle.loads(pickled).column("image").sum() == 374_560_331


def wikitext(folder, train, valid=b"b new\n"):
    return {f"{folder}wiki.train.tokens": train, f"{folder}wiki.valid.tokens": valid}


def test_every_split_uses_the_training_vocabulary(tmp_path):
    write_folder(tmp_path, wikitext("wikitext-2/", b"a <unk> b\n") | wikitext("wikitext-103/", b"b <unk>\n"))
    valid = fl.text.load("wikitext2", "validation", tmp_path)
    assert (valid.tokens.tolist(), len(valid.vocab)) == ([2, 1, 3], 4)
    assert valid.vocab == fl.text.load_vocabulary("wikitext-2", tmp_path)
    assert fl.text.load("wikitext-103", "valid", tmp_path).tokens.tolist() == [0, 1, 2]


def test_a_split_without_its_training_file_needs_a_vocabulary(real_data):
    with pytest.raises(FileNotFoundError, match=r"(?s)pass vocab=.*ptb\.train\.txt"):
        fl.text.load("ptb", "test", real_data, download=False)
    vocab = fl.text.read(real_data / "ptb" / "ptb.valid.txt").vocab
    assert len(fl.text.load("ptb", "test", real_data, download=False, vocab=vocab)) == 82_430


def test_other_text_is_not_taken_for_wikitext(tmp_path):
    write_folder(tmp_path, wikitext("", b"a\n" * 36_718) | {"train.txt": b"my own text"})
    assert len(fl.text.load("wikitext-2", root=tmp_path, download=False)) == 2 * 36_718
    with pytest.raises(FileNotFoundError, match="holds wikitext-2"):
        fl.text.load("wikitext-103", root=tmp_path, download=False)


def test_archives_unpack_into_a_cache_that_mends_itself(tmp_path, cache_folder, monkeypatch):
    archive = (
        write_folder(tmp_path, {"wikitext-2-v1.zip": zipped(wikitext("wikitext-2/", b"a b\n"))})
        / "wikitext-2-v1.zip"
    )
    [unpacked] = catalog.files("wikitext-2", "train", tmp_path)
    assert unpacked.is_relative_to(cache_folder)
    unpacked.write_bytes(b"damage")
    assert catalog.files("wikitext-2", "train", tmp_path)[0].read_bytes() == b"a b\n"
    with pytest.raises(fl.DataError, match=r"does not hold wiki\.test\.tokens"):
        catalog.files("wikitext-2", "test", tmp_path)
    monkeypatch.setenv("FEEDLINE_CACHE", str(archive / "below-a-file"))
    assert catalog.files("wikitext-2", "train", tmp_path)[0].read_bytes() == b"a b\n"
    archive.write_bytes(archive.read_bytes()[:50])
    with pytest.raises(fl.DataError, match=r"v1\.zip is truncated or damaged"):
        catalog.files("wikitext-2", "train", tmp_path)
