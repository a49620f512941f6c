"""Each family of entries, from small files in its published layout."""

import hashlib
import io
import json
import lzma
import sqlite3

import h5py
import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import catalog
from feedline.catalog import federated
from tests.support.formats import write_folder, zipped
from tests.support.mirror import idx_bytes, tarred, unchecked

EMNIST = ("byclass", "bymerge", "balanced", "letters", "digits", "mnist")
STORED = np.random.default_rng(0).integers(256, size=(3, 28, 28), dtype=np.uint8)


def emnist_files(variant, folder, packed):
    arrays = {"images-idx3": STORED, "labels-idx1": [1, 9, 2]}
    suffix = ".gz" if packed else ""
    return {
        f"{folder}/emnist-{variant}-{split}-{kind}-ubyte{suffix}": idx_bytes(array, packed)
        for kind, array in arrays.items()
        for split in ("train", "test")
    }


@pytest.mark.parametrize("variant", EMNIST)
def test_emnist_is_upright_or_as_torchvision_has_it(tmp_path, variant):
    torchvision = pytest.importorskip("torchvision")
    write_folder(tmp_path, emnist_files(variant, "EMNIST/raw", packed=False))
    theirs = torchvision.datasets.EMNIST(tmp_path, variant)
    stored = fl.load(f"emnist-{variant}", root=tmp_path, upright=False)
    assert np.array_equal(stored.column("image"), theirs.data)
    assert np.array_equal(stored.column("label"), theirs.targets)
    assert stored.classes == theirs.classes
    upright = fl.load(f"emnist-{variant}", root=tmp_path)
    assert np.array_equal(upright.column("image"), STORED.transpose(0, 2, 1))
    assert upright.column("label").tolist() == ([0, 8, 1] if variant == "letters" else [1, 9, 2])
    assert upright.classes[upright[1].label] == stored.classes[stored[1].label]


@pytest.mark.parametrize("variant", sorted(set(EMNIST) - {"digits", "mnist"}))
def test_emnist_class_names_are_those_of_the_published_mappings(real_data, variant):
    lines = (real_data / "emnist" / f"emnist-{variant}-mapping.txt").read_text().splitlines()
    assert catalog.entry(f"emnist-{variant}").classes == tuple(chr(int(line.split()[-1])) for line in lines)


def test_all_of_emnist_comes_from_one_download(server, tmp_path):
    members = emnist_files("letters", "gzip", True) | emnist_files("balanced", "gzip", True)
    server.files["gzip.zip"] = zipped(members)
    for name, split in [("emnist-letters", "train"), ("emnist-balanced", "test")]:
        assert len(fl.load(unchecked(name), split, tmp_path, mirror=server.url())) == 3
    assert server.requests == ["/good/gzip.zip"]


def jpeg(level):
    Image.new("RGB", (8, 8), (level,) * 3).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def test_imagenet_has_one_class_map(tmp_path):
    names = ["train/n01/a.JPEG", "train/n02/a.JPEG", "train/n03/a.JPEG", "val/n02/a.JPEG", "val/n03/a.JPEG"]
    write_folder(tmp_path / "flowers", {"train/rose/a.jpg": jpeg(0)})
    with pytest.raises(FileNotFoundError, match="Put train/ in"):
        fl.load("imagenet", root=tmp_path)
    folder = write_folder(tmp_path / "ILSVRC" / "Data" / "CLS-LOC", dict.fromkeys(names, jpeg(0)))
    validation = fl.load("imagenet", "validation", tmp_path)
    assert validation.column("label").tolist() == [1, 2]
    assert validation.classes == fl.load("imagenet", root=folder).classes == ["n01", "n02", "n03"]


def hdf5_bytes(clients):
    with h5py.File(file := io.BytesIO(), "w") as written:
        for client, fields in clients.items():
            for name, values in fields.items():
                written[f"examples/{client}/{name}"] = values
    return file.getvalue()


def test_federated_emnist_falls_back_to_the_hdf5_archive(server, tmp_path):
    writer = {"pixels": np.ones((2, 28, 28), np.float32), "label": np.array([3, 61], np.int32)}
    members = {"fed_emnist_train.h5": hdf5_bytes({"f0000_14": writer})}
    server.files["fed_emnist.tar.bz2"] = tarred(members, "bz2")
    train = fl.load(unchecked("federated-emnist"), root=tmp_path, mirror=server.url())
    assert (train[1].client, train.classes[train[1].label]) == ("f0000_14", "z")
    write_folder(tmp_path, {"fed_cifar100_train.h5": members["fed_emnist_train.h5"]})
    with pytest.raises(fl.DataError, match="is not federated-cifar100"):
        fl.load("federated-cifar100", root=tmp_path)


def example(**strings):
    """A tf.train.Example of short strings."""

    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    features = [
        field(1, name.encode()) + field(2, field(1, field(1, text.encode())))
        for name, text in strings.items()
    ]
    return field(1, b"".join(field(1, feature) for feature in features))


def test_stack_overflow_from_download_to_rows(server, tmp_path):
    database = sqlite3.connect(tmp_path / "made")
    database.execute("CREATE TABLE examples (split_name, client_id, serialized_example_proto)")
    database.execute("CREATE TABLE client_metadata (client_id, split_name, num_examples)")
    post = example(tokens="how to sort", title="sort", tags="java|lisp")
    database.execute("INSERT INTO examples VALUES ('heldout', '007', ?)", [post])
    database.execute("INSERT INTO client_metadata VALUES ('007', 'heldout', 1)")
    database.commit()
    database.close()
    server.files["stackoverflow.sqlite.lzma"] = lzma.compress((tmp_path / "made").read_bytes())
    counts = {"word": b"to 9\nsort 5\nhow 2\n", "tag": json.dumps({"java": 2, "c": 3}).encode()}
    for kind, content in counts.items():
        name = f"stackoverflow.{kind}_count"
        server.files[f"{name}.tar.bz2"] = tarred({name: content}, "bz2")

    entry, where = unchecked("stackoverflow"), {"root": tmp_path, "mirror": server.url()}
    posts, vocab = fl.load(entry, "held_out", **where), fl.text.load_vocabulary(entry, size=2, **where)
    row = fl.text.sentences(posts, vocab, 5)[0]
    assert (row.input.tolist(), row.target.tolist(), row.client) == (
        [4, 3, 1, 2, 5],
        [3, 1, 2, 5, 0],
        "007",
    )
    row = fl.text.tags(posts, vocab, fl.text.load_vocabulary(entry, tags=True, **where))[0]
    assert (row.input.tolist(), row.target.tolist()) == (pytest.approx([1 / 3, 2 / 3]), [0, 1])


LANDMARKS = {
    "landmarks-user-160k/federated_train.csv": b"user_id,image_id,class\n7,00000000000000e1,5\n",
    "landmarks-user-160k/test.csv": b"image_id,class\nabcdef0123456789,2027\n",
}


def test_landmarks_photographs_are_not_fetched_unasked(server, tmp_path):
    server.files["landmarks-user-160k.zip"] = zipped(LANDMARKS)
    with pytest.raises(FileNotFoundError, match="download_photographs=True fetches 500 GB"):
        fl.load(unchecked("landmarks-160k"), root=tmp_path, mirror=server.url())
    catalog.download(unchecked("landmarks-160k"), tmp_path, mirror=server.url())
    assert server.requests == ["/good/landmarks-user-160k.zip"]
    write_folder(tmp_path / "gldv2", {"train/0/0/0/00000000000000e1.jpg": jpeg(200)})
    row = fl.load("landmarks-160k", root=tmp_path)[0]
    assert (row.image.mean(), row.label, row.client) == (200, 5, "7")


def test_landmarks_photographs_on_request(server, tmp_path):
    write_folder(tmp_path, LANDMARKS)
    shards = [
        {"0/0/0/00000000000000e1.jpg": jpeg(9), "0/0/0/other.jpg": b""},
        {"a/b/c/abcdef0123456789.jpg": jpeg(99)},
    ]
    for (listed, shard), members in zip(federated.photograph_shards(), shards, strict=False):
        server.files[shard.name] = tarred(members)
        server.files[listed.name] = (
            f"{hashlib.md5(server.files[shard.name]).hexdigest()}  {shard.name}\n".encode()
        )
    second = server.files["images_001.tar"]
    server.files["images_001.tar"] = second + b"damage"
    with pytest.raises(FileNotFoundError, match=r"(?s)images_001\.tar.*wrong checksum"):
        fl.load("gld160k", "test", tmp_path, mirror=server.url(), download_photographs=True)
    server.files["images_001.tar"] = second
    server.requests.clear()
    test = fl.load("gld160k", "test", tmp_path, mirror=server.url(), download_photographs=True)
    assert (test[0].image.mean(), test[0].label) == (99, 2027)
    assert server.requests == ["/good/md5.images_001.txt", "/good/images_001.tar"]
    kept = sorted(path.name for path in (tmp_path / "landmarks" / "images").glob("[!.]*"))
    assert kept == ["00000000000000e1.jpg", "abcdef0123456789.jpg"]
