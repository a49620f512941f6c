"""Users' own data: lists of paths, data frames, Hugging Face data sets, text tables and Python functions."""

import itertools
import json
import tempfile
import time
from pathlib import Path

import numpy as np

import feedline as fl
from benchmarks import ours
from benchmarks.inputs import kept, photographs
from benchmarks.peers import pytorch
from benchmarks.rows import Measure, Row
from benchmarks.workloads import BATCH, count, steady_rate

ROWS_OF_NUMBERS, FEATURES = 1_000_000, [f"feature_{number}" for number in range(20)]
WAYS_IN = ("images", "from_table", "from_source", "map", "concat")


def _photograph_table(folder):
    files = sorted(Path(folder).rglob("*.jpg"))
    return {"file": list(map(str, files)), "kind": [file.parent.name for file in files]}


def _hugging_face_set(folder):
    import datasets

    table = _photograph_table(folder)
    features = datasets.Features(
        image=datasets.Image(), label=datasets.ClassLabel(names=sorted(set(table["kind"])))
    )
    pictures = [Path(file).read_bytes() for file in table["file"]]
    return datasets.Dataset.from_dict({"image": pictures, "label": table["kind"]}, features)


def photographs_rate(way, folder):
    """Without the pixel cache, which would hide how the files are reached."""
    if way == "image_folder":
        dataset = fl.read.image_folder(folder)
    elif way == "images":
        table = _photograph_table(folder)
        labels = np.unique(table["kind"], return_inverse=True)[1]
        dataset = fl.from_arrays(image=fl.Images(table["file"]), label=labels)
    elif way == "pandas":
        import pandas as pd

        dataset = fl.from_table(pd.DataFrame(_photograph_table(folder)), image="file", label="kind")
    else:
        dataset = fl.from_table(_hugging_face_set(folder))
    batches = ours.loader(dataset, "imagenet-plain", cache=False)
    return steady_rate(lambda: count(batches))


def hugging_face_rate(folder):
    steps = pytorch.chain("imagenet-plain")

    def transform(rows):
        return {"image": [steps(image.convert("RGB")) for image in rows["image"]], "label": rows["label"]}

    batches = pytorch.worker_loader(_hugging_face_set(folder).with_transform(transform))
    return steady_rate(lambda: sum(len(batch["label"]) for batch in batches), windows=1)


def _numbers(rows):
    import pandas as pd

    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, len(FEATURES))).round(4), columns=FEATURES)
    return frame.assign(label=random.integers(10, size=rows))


def numbers_rate():
    dataset = fl.from_table(_numbers(ROWS_OF_NUMBERS), features=FEATURES)
    batches = fl.Loader(dataset, BATCH, shuffle=True, framework="torch")
    return steady_rate(lambda: count(batches))


def tensor_dataset_rate():
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    frame = _numbers(ROWS_OF_NUMBERS)
    rows = TensorDataset(
        torch.tensor(frame[FEATURES].to_numpy("float32")), torch.tensor(frame["label"].to_numpy())
    )
    # A whole epoch takes longer than the timing needs.
    batches = itertools.chain.from_iterable(itertools.repeat(DataLoader(rows, BATCH, shuffle=True)))
    return steady_rate(lambda: count(itertools.islice(batches, 500)))


def python_rate(workers):
    def busy(row):
        return {"label": sum(number * number for number in range(10_000 + int(row["x"]) % 7))}

    batches = fl.Loader(fl.from_arrays(x=np.arange(2048)).map(busy), BATCH, workers=workers)
    return steady_rate(lambda: count(batches))


def csv_file():
    return kept("numbers.csv", lambda path: _numbers(300_000).to_csv(path, index=False))


def json_lines_file():
    def make(path):
        random = np.random.default_rng(0)
        words = np.array(["the", "of", "loader", "naïve", "training", "a", "batch", "data"])
        lines = (
            json.dumps({"text": " ".join(random.choice(words, 400)), "id": row}) for row in range(20_000)
        )
        path.write_text("\n".join(lines))

    return kept("documents-table.jsonl", make)


def opening(library, path):
    """Seconds to parse a file, and to open it again. Imports are left out."""
    import pandas as pd

    if library == "datasets":
        import datasets

        folder = tempfile.mkdtemp()
        read = datasets.Dataset.from_csv if path.endswith(".csv") else datasets.Dataset.from_json
        options = {"cache_dir": folder}
    elif library == "pandas":
        read, options = (pd.read_csv, {}) if path.endswith(".csv") else (pd.read_json, {"lines": True})
    else:
        read, options = fl.read.table, {}
    times = {}
    for name in ("first", "again"):
        start = time.perf_counter()
        read(path, **options)
        times[name] = time.perf_counter() - start
    return times


def ten_million_rows():
    """The slowest way in, from its input to a first batch: seconds, and its time over that for a tenth."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def seconds(way, rows):
        numbers = np.arange(rows)
        names = pc.binary_join_element_wise(pa.array(numbers).cast(pa.string()), ".jpg", "")
        table = pa.table({"x": numbers, "name": names, "label": names[:100].take(numbers % 100)})
        paths = names.to_pylist() if way == "images" else None
        start = time.perf_counter()
        dataset = {
            "images": lambda: fl.from_arrays(image=fl.Images(paths), x=numbers),
            "from_table": lambda: fl.from_table(table),
            "from_source": lambda: fl.from_source(range(rows)),
            "map": lambda: fl.from_arrays(n=numbers).map(lambda row: {"x": row["n"]}),
            "concat": lambda: fl.concat(fl.from_arrays(x=numbers).split(0.5)),
        }[way]()
        with fl.Loader(dataset, BATCH, shuffle=True, columns=["x"]) as batches:
            next(iter(batches))
        return time.perf_counter() - start

    times = {way: [seconds(way, rows) for rows in (1000, 1_000_000, 10_000_000)] for way in WAYS_IN}
    _, tenth, whole = max(times.values(), key=lambda each: each[-1])
    return {"seconds": whole, "growth": whole / tenth}


def _photographs(way, *needs, name="feedline"):
    return Measure(photographs_rate, [way, photographs], name=name, needs=needs)


def _opens(name, file, note):
    measure = Measure(opening, ["feedline", file], needs=["pandas"])
    peers = [Measure(opening, [each, file], name=each, needs=[each]) for each in ("datasets", "pandas")]
    return [
        Row(f"{name}-{suffix}", measure[key], [peer[key] for peer in peers], unit="s", note=note)
        for suffix, key in {"opens": "first", "reopens": "again"}.items()
    ]


_FOLDER = _photographs("image_folder", name="image_folder")
_LARGE = Measure(ten_million_rows)

ROWS = [
    Row(
        "paths", _photographs("images"), [_FOLDER], 0.9, note="fl.Images, beside Feedline's own image_folder"
    ),
    Row("frame-of-paths", _photographs("pandas", "pandas"), [_FOLDER], 0.9, note="from_table, likewise"),
    Row(
        "hugging-face-images",
        _photographs("datasets", "datasets"),
        [Measure(hugging_face_rate, [photographs], name="datasets", needs=["datasets", "torchvision"])],
        4,
        note="beside with_transform in a DataLoader; cache=False",
    ),
    Row(
        "numeric-table",
        Measure(numbers_rate, needs=["pandas", "torch"]),
        [Measure(tensor_dataset_rate, name="TensorDataset", needs=["pandas", "torch"])],
        20,
        note="a million rows of 20 features",
    ),
    Row(
        "map-workers",
        Measure(python_rate, [2]),
        [Measure(python_rate, [0], name="no workers")],
        1.7,
        note="pure Python, in two processes",
    ),
    *_opens("csv", csv_file, "300,000 rows of 21 numbers"),
    *_opens("jsonl", json_lines_file, "20,000 documents"),
    Row("ten-million-rows", _LARGE["seconds"], unit="s", note="the slowest way in, to its first batch"),
    Row(
        "ten-million-growth",
        _LARGE["growth"],
        target=15,
        unit="x",
        note="its time over that of a million rows",
    ),
]
