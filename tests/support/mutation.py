"""Opens damaged copies of a small file in each format, under caps on memory, disk and processor time.

`python -m tests.support.mutation FOLDER ROUNDS [FORMAT...]` prints a line of JSON before and after each case, so
that a crash names its case. It is a process of its own because the caps cannot be lifted again.
"""

import gzip
import io
import json
import os
import pickle
import resource
import shutil
import signal
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import psutil

import feedline as fl
from tests.support import formats

SPARE_MEMORY, LARGEST_FILE, SECONDS_A_CASE = 1 << 30, 1 << 28, 10
_EXTREMES = (0, 1, 2**31 - 1, 2**32 - 1, 2**40, 2**63 - 1, 2**64 - 1)
_ODD_VALUES = (
    None,
    True,
    -1,
    0,
    1.5,
    1e400,
    10**13,
    10**30,
    "",
    "x",
    "\ud800",
    [],
    [[]],
    {},
    [1, "a"],
    {"x": 1},
)
_ODD_TEXT = (b'"', b",", b"\n", b"\r", b"\0", b"e999", b"9" * 30, b"-", b"../", b"\xff")


def damaged(original, random):
    content = bytearray(original)
    for _ in range(random.choice([1, 1, 1, 2, 6])):
        # Headers are at the start, and a zip's directory at the end.
        reach = min(len(content), random.choice([24, 200, 10**6, 10**6]))
        at = int(random.integers(reach)) if reach else 0
        at = max(len(content) - 1 - at, 0) if random.random() < 0.2 else at
        match random.integers(8):
            case 0:
                del content[at:]
            case 1:
                del content[at : at + int(random.integers(1, 40))]
            case 2:
                content[at:at] = _one(_ODD_TEXT, random)
            case 3 | 4:
                number = _one(_EXTREMES, random).to_bytes(8, "little")[: _one((2, 4, 8), random)]
                content[at : at + len(number)] = number[:: _one((1, -1), random)]
            case _:
                content[at : at + 1] = random.bytes(1)
    return bytes(content)


def altered(value, random):
    """Plain data, with one part of it replaced or left out."""
    if not isinstance(value, list | dict) or not value or random.random() < 0.12:
        return _one(_ODD_VALUES, random)
    copy, key = value.copy(), _one(list(value if isinstance(value, dict) else range(len(value))), random)
    if random.random() < 0.1:
        del copy[key]
    else:
        copy[key] = altered(value[key], random)
    return copy


def _one(choices, random):
    return choices[random.integers(len(choices))]


def _members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _inside(members, pack):
    """Damage that the container's checksums cover, and so cannot catch."""

    def mutate(random):
        name = _one(list(members), random)
        return pack(members | {name: damaged(members[name], random)})

    return mutate


def _anywhere(content):
    return lambda random: damaged(content, random)


# Each format gives its file's name, the sound content, the reader, and more ways to damage it than `damaged`.


def idx(folder):
    content = formats.write_idx(folder / "sound", formats.random_images(3, 4, 4)).read_bytes()
    inflated = _inside({"": content}, lambda parts: gzip.compress(parts[""]))
    return "images-idx3", content, fl.read.idx, [inflated, _anywhere(gzip.compress(content))]


def cifar_python(folder):
    batch = {"data": formats.random_images(1, 3072), "labels": [3]}
    others = [lambda random: pickle.dumps(altered(batch, random)), _anywhere(pickle.dumps(batch, 5))]
    others.append(lambda random: pickle.dumps(batch | {"labels": [_one(_ODD_VALUES, random)]}))
    return "data_batch_1", pickle.dumps(batch, 2), fl.read.cifar, others


def cifar_tarball(folder):
    def pack(files):
        return formats.write_tarball(folder / "sound.tar", files).read_bytes()

    files = formats.cifar_files(100, binary=True)[0] | {"meta": formats.cifar_files(100)[0]["meta"]}
    others = [_inside(files, pack), _anywhere(gzip.compress(pack(files)))]
    return "cifar.tar", pack(files), fl.read.cifar, others


def hdf5(folder):
    fields = {"pixels": formats.random_images(2, 4, 4), "label": [1, 2], "note": np.array([b"a", b"bc"])}
    arrays = {f"examples/{client}/{name}": values for client in "ab" for name, values in fields.items()}
    chunked = formats.write_hdf5(folder / "sound.h5", fields, compression="gzip").read_bytes()
    content = formats.write_hdf5(folder / "sound.h5", arrays).read_bytes()
    return "sites.h5", content, fl.read.hdf5, [_anywhere(chunked)]


def tff_sqlite(folder):
    def pack(messages):
        (folder / "sound.sqlite").unlink(missing_ok=True)
        rows = [("train", client, message) for client, message in messages.items()]
        return formats.write_tff_sqlite(folder / "sound.sqlite", rows).read_bytes()

    example = {"pixels": np.arange(4) * 60, "label": 3, "score": [0.5, 1.5], "title": "é"}
    messages = {"a": formats.tf_example(example), "b": formats.tf_example(example, packed=False)}
    others = [_inside(messages, pack), _inside({"a": messages["a"]}, pack)]
    return "tff.sqlite", pack(messages), fl.read.tff_sqlite, others


def leaf(folder):
    def changed(users):
        document = json.loads(formats.write_leaf(folder / "sound.json", users).read_bytes())
        return lambda random: json.dumps(altered(document, random)).encode()

    rows = ([[0.5, 1]], [1]), (["to be"], ["e"]), ([["id", "tweet"]], [0])
    others = [changed({"a": own, "b": own}) for own in rows]
    return "leaf.json", (folder / "sound.json").read_bytes(), fl.read.leaf, others


def image_table(folder):
    formats.write_folder(
        folder / "images", {f"{name}.png": formats.flat_picture(9) for name in ("0a", "1e3")}
    )
    content = b'user_id,image_id,class,note\n7,0a,3,"a, b"\n8,1e3,4,c\n'
    others = [_anywhere(content.replace(b"class", b"label"))]
    return "table.csv", content, lambda path: fl.read.image_table(path, folder / "images"), others


def pt(folder):
    import torch

    def saved(value):
        torch.save(value, file := io.BytesIO())
        return file.getvalue()

    images, labels = torch.zeros(2, 3, 5, 5, dtype=torch.uint8), torch.tensor([1, 2])
    content = saved({0: (images, labels), 1: (images, labels)})
    values = {"a": {"image": list(images), "label": [1, 2], "note": ["x", "y"]}, "b": [images, labels]}
    others = [_inside(_members(content), formats.zipped), lambda random: saved(altered(values, random))]
    others.append(lambda random: saved(altered({0: torch.arange(42), 1: torch.arange(21)}, random)))
    return "train.pt", content, fl.read.pt, others


def clients(folder):
    dataset = fl.from_arrays(label=np.arange(12) % 3, client=list("abc") * 4)
    fl.partition.by_column(dataset).with_label_noise(0.5).save(folder / "sound.npz")
    content = (folder / "sound.npz").read_bytes()
    members = _members(content)
    header = json.loads(np.load(io.BytesIO(members["header.npy"])).tobytes())

    def replaced(name, array):
        np.save(file := io.BytesIO(), array)
        return formats.zipped(members | {name: file.getvalue()})

    def other_header(random):
        return replaced("header.npy", np.frombuffer(json.dumps(altered(header, random)).encode(), np.uint8))

    def other_array(random):
        array = np.full(_one([(), 0, 4, 12, (12, 2)], random), _one([0, -1, 7.5, 10**12, "a"], random))
        return replaced(_one(list(members), random), array)

    def load(path):
        loaded = fl.Clients.load(path, dataset)
        repr(loaded), repr(loaded.summary("label")), loaded.label_counts("label")
        return loaded[loaded.ids[0]]

    return "split.npz", content, load, [_inside(members, formats.zipped), other_header, other_array]


FORMATS = {
    make.__name__: make
    for make in (idx, cifar_python, cifar_tarball, hdf5, tff_sqlite, leaf, image_table, pt, clients)
}


def _outcome(read, path):
    """Whatever opens must be readable to its end, and whatever is refused must be named."""
    try:
        dataset = read(path)
        repr(dataset), list(dataset.subset(slice(50))), list(dataset.subset(slice(-1, None)))
    except fl.DataError as error:
        is_fine = path.name in str(error) and not any(word in str(error) for word in ("Memory", "allocate"))
        return "refused" if is_fine else f"unclear: {error}"
    except Exception as error:
        return f"raised {error!r}"
    return "read"


def _cap():
    memory = psutil.Process().memory_info().data + SPARE_MEMORY
    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    resource.setrlimit(resource.RLIMIT_FSIZE, (LARGEST_FILE, LARGEST_FILE))


def main(folder, rounds, *names):
    warnings.simplefilter("error", RuntimeWarning)
    folder, cases = Path(folder), {}
    os.environ["FEEDLINE_CACHE"] = str(folder / "cache")
    for name in names or FORMATS:
        file, content, read, others = FORMATS[name](folder)
        (folder / file).write_bytes(content)
        assert _outcome(read, folder / file) == "read", name
        cases[name] = folder / file, read, [_anywhere(content), *others]
    _cap()
    for name, (path, read, ways) in cases.items():
        for seed in range(int(rounds)):
            shutil.rmtree(folder / "cache", ignore_errors=True)
            path.unlink()
            path.write_bytes(ways[seed % len(ways)](np.random.default_rng(seed)))
            print(json.dumps([name, seed, "started"]), flush=True)
            signal.setitimer(signal.ITIMER_PROF, SECONDS_A_CASE)
            print(json.dumps([name, seed, _outcome(read, path)]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
