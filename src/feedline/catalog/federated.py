"""Data sets that come divided among their natural owners."""

import dataclasses

from feedline.catalog.schema import Download, Entry, Form, download_from
from feedline.catalog.vision import CHARACTERS, CIFAR100, DIGITS

_TFF = ("https://storage.googleapis.com/tff-datasets-public/",)


def _tff_splits(
    database: str, tables: dict[str, str], stem: str, checksum: str, database_checksum: str | None = None
) -> dict[str, tuple[Form, ...]]:
    """TensorFlow Federated's SQLite file, and the HDF5 files that it published earlier."""
    sqlite = f"{database}.sqlite"
    packed = download_from(f"{sqlite}.lzma", _TFF, database_checksum)
    tarball = download_from(f"{stem}.tar.bz2", _TFF, f"sha256:{checksum}")
    splits: dict[str, tuple[Form, ...]] = {}
    for split, table in tables.items():
        hdf5 = f"{stem}_{split.replace('heldout', 'held_out')}.h5"
        splits[split] = (
            Form("hdf5", (hdf5,)),
            Form("sqlite", (sqlite,), table=table),
            Form("sqlite", (packed.name,), (packed,), table=table),
            Form("hdf5", (hdf5,), (tarball,), tarball.name),
        )
    return splits


def _counts(kind: str, checksum: str) -> tuple[Form, ...]:
    name = f"stackoverflow.{kind}_count"
    tarball = download_from(f"{name}.tar.bz2", _TFF, f"sha256:{checksum}")
    return Form("counts", (name,)), Form("counts", (name,), (tarball,), tarball.name)


def _landmarks_160k(table: str) -> tuple[Form, ...]:
    archive = download_from(
        "landmarks-user-160k.zip",
        ("https://storage.googleapis.com/gresearch/federated-vision-datasets/",),
        "md5:53c36bd7d5fc12f927af2820b7e4a57c",
    )
    return Form("landmarks", (table,), scope="root"), Form("landmarks", (table,), (archive,), archive.name)


def _landmarks_23k(table: str, checksum: str) -> tuple[Form, ...]:
    return (Form("landmarks", (table,), (download_from(table, _TFF, f"md5:{checksum}"),)),)


def photograph_shards() -> list[tuple[Download, Download]]:
    """Each tar file of Google Landmarks v2, about 1 GB, after the file that holds its MD5."""
    base = "https://s3.amazonaws.com/google-landmark/"
    return [
        (
            download_from(f"md5.images_{number:03}.txt", (f"{base}md5sum/train/",)),
            download_from(f"images_{number:03}.tar", (f"{base}train/",)),
        )
        for number in range(500)
    ]


_OWNED = ("image", "label", "client")
_PLAIN = {"train": "train", "test": "test"}
_EMNIST_CREDIT = "Cohen et al., 2017; divided by Caldas et al., 2018"
_LANDMARKS_CREDIT = "Weyand et al., 2020; divided by Hsu, Qi and Brown, 2020"

ENTRIES = (
    Entry(
        "federated-emnist",
        "EMNIST by writer, 62 classes",
        _EMNIST_CREDIT,
        _tff_splits(
            "emnist_all",
            {"train": "all_train", "test": "all_test"},
            "fed_emnist",
            "fe1ed5a502cea3a952eb105920bff8cffb32836b5173cb18a57a32c3606f3ea0",
        ),
        "federated-emnist",
        aliases=("fed-emnist", "femnist"),
        columns=_OWNED,
        classes=CHARACTERS,
        shape=(28, 28),
    ),
    Entry(
        "federated-emnist-digits",
        "EMNIST by writer, digits",
        _EMNIST_CREDIT,
        _tff_splits(
            "emnist_all",
            {"train": "digits_only_train", "test": "digits_only_test"},
            "fed_emnist_digitsonly",
            "55333deb8546765427c385710ca5e7301e16f4ed8b60c1dc5ae224b42bd5b14b",
        ),
        "federated-emnist",
        aliases=("fed-emnist-digits",),
        columns=_OWNED,
        classes=DIGITS,
        shape=(28, 28),
    ),
    dataclasses.replace(
        CIFAR100,
        name="federated-cifar100",
        title="CIFAR-100 among 500 training and 100 test clients",
        credit="Krizhevsky, 2009; divided by Reddi et al., 2021",
        splits=_tff_splits(
            "cifar100",
            _PLAIN,
            "fed_cifar100",
            "e8575e22c038ecef1ce6c7d492d7abee7da13b1e1ba9b70a7fc18531ba7590de",
            "sha256:23d3916c9caa33395737ee560cc7cb77bbd05fc7b73647ee7be3a7e764172939",
        ),
        folder="federated-cifar100",
        aliases=("fed-cifar100",),
        folder_names=(),
        columns=_OWNED,
    ),
    Entry(
        "shakespeare",
        "Shakespeare's plays by speaking role",
        "McMahan et al., 2017",
        _tff_splits(
            "shakespeare",
            _PLAIN,
            "shakespeare",
            "0285be9906cb5f268092eee4edeeacfc2af4574f2941f7cc2f08a321d7f5c707",
        ),
        "shakespeare",
        kind="strings",
        aliases=("federated-shakespeare", "fed-shakespeare"),
        columns=("snippets", "client"),
    ),
    Entry(
        "stackoverflow",
        "Stack Overflow posts by author",
        "Stack Overflow's users, CC BY-SA; prepared by the TensorFlow Federated authors",
        _tff_splits(
            "stackoverflow",
            {**_PLAIN, "heldout": "heldout"},
            "stackoverflow",
            "99eca2f8b8327a09e5fc123979df2d237acbc5e52322f6d86bf523ee47b961a2",
        ),
        "stackoverflow",
        kind="strings",
        aliases=("federated-stackoverflow", "fed-stackoverflow"),
        columns=("tokens", "client"),
        extras={
            "words": _counts("word", "1dc00256d6e527c54b9756d968118378ae14e6692c0b3b6cad470cdd3f0c519c"),
            "tags": _counts("tag", "6fe281cec490d9384a290d560072438e7e2b377bbb823876ce7bd6f82696772d"),
        },
    ),
    Entry(
        "landmarks-23k",
        "Google Landmarks by photographer, 203 classes",
        _LANDMARKS_CREDIT,
        {
            "train": _landmarks_23k("mini_gld_train_split.csv", "9fd62cf79a67046fdd673d3a0ac52841"),
            "test": _landmarks_23k("mini_gld_test.csv", "298e9d19d66357236f66fe8e22920933"),
        },
        "landmarks",
        aliases=("gld23k",),
        folder_names=("gld", "gldv2", "google-landmark"),
    ),
    Entry(
        "landmarks-160k",
        "Google Landmarks by photographer, 2,028 classes",
        _LANDMARKS_CREDIT,
        {"train": _landmarks_160k("federated_train.csv"), "test": _landmarks_160k("test.csv")},
        "landmarks",
        aliases=("gld160k", "landmarks-user-160k"),
        folder_names=("gld", "gldv2", "google-landmark"),
    ),
)
