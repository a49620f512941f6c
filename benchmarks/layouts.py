"""Data sets of any number of rows, in the layouts that people keep them in. Each returns the path to read."""

import functools
import io
import json
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.inputs import photograph_like

SIDE, CLASSES, SHARD_ROWS = 48, 10, 1000


@functools.cache
def _picture(kind, format="JPEG"):
    from PIL import Image

    pixels, file = photograph_like(SIDE + 16, SIDE, kind), io.BytesIO()
    Image.fromarray(pixels if format == "JPEG" else pixels[..., 0] // 64).save(file, format)
    return file.getvalue()


def _jpeg(row):
    """No two are the same file."""
    return _picture(row % 13) + str(row).encode()


def _boxes(row):
    """Class, left, top, width and height."""
    return [((row + box) % CLASSES, 2 + box, 3 + box, 30, 20) for box in range(1 + row % 7)]


def _written(files):
    """A new folder with `files`, which maps relative paths to bytes or text."""
    root = Path(tempfile.mkdtemp())
    for folder in {Path(name).parent for name in files}:
        (root / folder).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def _pictures(folder, rows):
    return {f"{folder}/{row}.jpg": _jpeg(row) for row in range(rows)}


def _shards(rows):
    return enumerate(range(start, min(start + SHARD_ROWS, rows)) for start in range(0, rows, SHARD_ROWS))


def class_folders(rows):
    return _written({f"class{row % CLASSES}/{row}.jpg": _jpeg(row) for row in range(rows)})


def tar_shards(rows):
    root = _written({})
    for number, shard in _shards(rows):
        with tarfile.open(root / f"train-{number:03}.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
            for row in shard:
                for suffix, content in (("jpg", _jpeg(row)), ("cls", str(row % CLASSES).encode())):
                    member = tarfile.TarInfo(f"{row}.{suffix}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
    return root


def parquet_shards(rows):
    import pyarrow as pa
    from pyarrow import parquet

    root = _written({})
    for number, shard in _shards(rows):
        cells = [
            {"image": {"bytes": _jpeg(row), "path": f"{row}.jpg"}, "label": row % CLASSES} for row in shard
        ]
        parquet.write_table(pa.Table.from_pylist(cells), root / f"train-{number:03}.parquet", 100)
    return root


def image_table(rows):
    lines = "".join(f"{row}.jpg,class{row % CLASSES}\n" for row in range(rows))
    return _written({**_pictures("train", rows), "train.csv": f"image,label\n{lines}"})


def coco(rows):
    objects = [(row, *box) for row in range(rows) for box in _boxes(row)]
    content = {
        "images": [
            {"id": row, "file_name": f"{row}.jpg", "height": SIDE, "width": SIDE + 16} for row in range(rows)
        ],
        "annotations": [
            {"id": number, "image_id": row, "category_id": label, "bbox": box}
            for number, (row, label, *box) in enumerate(objects)
        ],
        "categories": [{"id": label, "name": f"class{label}"} for label in range(CLASSES)],
    }
    return _written({**_pictures("train", rows), "annotations/instances_train.json": json.dumps(content)})


def yolo(rows):
    labels = {
        f"labels/train/{row}.txt": "".join(f"{box[0]} 0.5 0.45 0.4 0.3\n" for box in _boxes(row))
        for row in range(rows)
    }
    description = f"train: images/train\nnames: {[f'class{label}' for label in range(CLASSES)]}\n"
    return _written({**_pictures("images/train", rows), **labels, "data.yaml": description})


def voc(rows):
    def annotation(row):
        objects = "".join(
            f"<object><name>class{label}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
            f"<xmax>{x + width}</xmax><ymax>{y + height}</ymax></bndbox></object>"
            for label, x, y, width, height in _boxes(row)
        )
        size = f"<size><width>{SIDE + 16}</width><height>{SIDE}</height></size>"
        return f"<annotation><filename>{row}.jpg</filename>{size}{objects}</annotation>"

    annotations = {f"Annotations/{row}.xml": annotation(row) for row in range(rows)}
    return _written({**_pictures("JPEGImages", rows), **annotations})


def pairs(rows):
    masks = {f"masks/{row}.png": _picture(row % 13, "PNG") for row in range(rows)}
    return _written({**_pictures("images", rows), **masks})


def frame(rows):
    import pandas as pd

    random = np.random.default_rng(0)
    numbers = {f"x{number}": random.normal(size=rows).round(3) for number in range(12)}
    names = np.array([f"class{label}" for label in range(CLASSES)])
    return pd.DataFrame({**numbers, "label": random.choice(names, rows)})


def csv(rows):
    import pyarrow as pa
    from pyarrow.csv import write_csv

    write_csv(pa.Table.from_pandas(frame(rows)), path := _written({}) / "train.csv")
    return path


def json_lines(rows):
    records = (
        {"text": f"row {row} " + "some more words " * (row % 29), "label": row % CLASSES}
        for row in range(rows)
    )
    return _written({"train.jsonl": "".join(json.dumps(record) + "\n" for record in records)}) / "train.jsonl"


def token_shards(rows):
    """For as many windows of 64."""
    ids = np.arange(64 * SHARD_ROWS, dtype=np.uint16)
    return _written(
        {f"train_{number:03}.bin": ids[: 64 * len(shard)].tobytes() for number, shard in _shards(rows)}
    )
