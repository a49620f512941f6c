"""Writers of small files in the formats that Feedline reads, made from each format's description."""

import gzip
import io
import json
import pickle
import sqlite3
import struct
import tarfile
import zipfile

import numpy as np


def random_images(count, *shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(256, size=(count, *shape)).astype(dtype)


def write_idx(path, array, compress=False):
    code = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}[array.dtype.str[1:]]
    content = struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape)
    content += array.astype(array.dtype.newbyteorder(">")).tobytes()
    path.write_bytes(gzip.compress(content) if compress else content)
    return path


def cifar_files(classes=10, binary=False):
    """The files by name, and each split's (HWC images, labels, coarse labels)."""
    random = np.random.default_rng(classes)
    stems = {"train": ["train"], "test": ["test"]}
    if classes == 10:
        stems = {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]}
    files, splits = {}, {}
    for split, names in stems.items():
        count = 4 * len(names)
        images = random.integers(256, size=(count, 32, 32, 3), dtype=np.uint8)
        fine, coarse = random.integers(classes, size=count), random.integers(20, size=count)
        splits[split] = images, fine, coarse
        for name, rows in zip(names, np.split(np.arange(count), len(names)), strict=True):
            planar = images[rows].transpose(0, 3, 1, 2).reshape(4, -1)
            labels = {"labels": fine} if classes == 10 else {"coarse_labels": coarse, "fine_labels": fine}
            labels = {key: values[rows].tolist() for key, values in labels.items()}
            if binary:
                files[f"{name}.bin"] = np.column_stack([*labels.values(), planar]).astype(np.uint8).tobytes()
            else:
                files[name] = pickle.dumps({"data": planar, **labels}, protocol=2)
    lists = {"label_names": 10} if classes == 10 else {"fine_label_names": 100, "coarse_label_names": 20}
    lists = {key: [f"{key[0]}{number}" for number in range(size)] for key, size in lists.items()}
    if binary:
        for key, names in lists.items():
            files["batches.meta.txt" if classes == 10 else f"{key}.txt"] = "\n".join([*names, "\n"]).encode()
    else:
        files["batches.meta" if classes == 10 else "meta"] = pickle.dumps(lists, protocol=2)
    return files, splits


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def write_folder(folder, files):
    """`files` maps relative paths to contents."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def write_tarball(path, files, folder="cifar/"):
    """Members in reverse order, since the real archives' are in none."""
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, content in reversed(files.items()):
            member = tarfile.TarInfo(folder + name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def write_hdf5(path, arrays, file_options=None, **options):
    import h5py

    with h5py.File(path, "w", **(file_options or {})) as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **options)
    return path


def varint(number):
    number, out = number % 2**64, bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes([*out, number])


def delimited(field, payload):
    return varint(field << 3 | 2) + varint(len(payload)) + payload


def tf_example(features, packed=True):
    entries = b""
    for name, value in features.items():
        if isinstance(value, str | bytes):
            feature = delimited(1, delimited(1, value.encode() if isinstance(value, str) else value))
        else:
            values = np.ravel(value)
            kind, tag = (2, b"\x0d") if values.dtype.kind == "f" else (3, b"\x08")
            items = [struct.pack("<f", item) if kind == 2 else varint(item) for item in values.tolist()]
            content = delimited(1, b"".join(items)) if packed else b"".join(tag + item for item in items)
            feature = delimited(kind, content)
        entries += delimited(1, delimited(1, name.encode()) + delimited(2, feature))
    return delimited(1, entries)


def write_tff_sqlite(path, rows, empty_clients=()):
    """`rows` are (split, client, features or a serialised example)."""
    counts = dict.fromkeys(empty_clients, 0)
    for split, client, _ in rows:
        counts[split, client] = counts.get((split, client), 0) + 1
    database = sqlite3.connect(path)
    database.executescript(
        "CREATE TABLE examples (split_name TEXT, client_id TEXT, serialized_example_proto BLOB);"
        "CREATE INDEX by_client ON examples (split_name, client_id);"
        "CREATE TABLE client_metadata (client_id TEXT, split_name TEXT, num_examples INTEGER);"
    )
    database.executemany(
        "INSERT INTO examples VALUES (?, ?, ?)",
        [(split, client, row if isinstance(row, bytes) else tf_example(row)) for split, client, row in rows],
    )
    database.executemany(
        "INSERT INTO client_metadata VALUES (?, ?, ?)",
        [(client, split, count) for (split, client), count in counts.items()],
    )
    database.commit()
    database.close()
    return path


def write_leaf(path, users, /, **overrides):
    """`users` maps each to its (x, y)."""
    content = {
        "users": list(users),
        "num_samples": [len(y) for _, y in users.values()],
        "user_data": {user: {"x": x, "y": y} for user, (x, y) in users.items()},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content | overrides))
    return path


def flat_picture(shade):
    """A small PNG of one grey."""
    from PIL import Image

    file = io.BytesIO()
    Image.new("RGB", (6, 4), (shade,) * 3).save(file, "PNG")
    return file.getvalue()
