"""Small tar and Parquet files, written by the standard library and PyArrow."""

import io
import json
import tarfile

import numpy as np
from PIL import Image


def picture(number, side=24):
    return np.random.default_rng(number).integers(256, size=(side, side, 3), dtype=np.uint8)


def png(number, side=24):
    file = io.BytesIO()
    Image.fromarray(picture(number, side)).save(file, "PNG")
    return file.getvalue()


def write_tar(path, members, mode="w", **options):
    with tarfile.open(path, mode, **options) as archive:
        for name, content in members:
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return path


def samples(numbers):
    for number in numbers:
        yield f"{number:05}.png", png(number)
        yield f"{number:05}.cls", b"%d" % (number % 5)


def write_shards(folder, shards=3, rows=40):
    for shard in range(shards):
        write_tar(folder / f"shard-{shard:02}.tar", samples(range(shard * rows, (shard + 1) * rows)))
    return folder


def write_parquet(path, numbers, classes="abcde", image="image", label="label", **options):
    """As Hugging Face's `datasets` lays out an image data set."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    features = {image: {"_type": "Image"}, label: {"_type": "ClassLabel", "names": list(classes)}}
    columns = {
        image: [{"bytes": png(number), "path": f"{number}.png"} for number in numbers],
        label: [number % 5 for number in numbers],
    }
    table = pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, path, **{"row_group_size": 16, **options})
    return path


def assert_holds(dataset, numbers):
    """Read in a shuffled order, the rows are those that `samples` and `write_parquet` make of `numbers`."""
    assert len(dataset) == len(numbers)
    order = np.random.default_rng(0).permutation(len(numbers))
    shuffled, expected = dataset.subset(order), np.array(numbers)[order]
    np.testing.assert_array_equal(shuffled.column("image"), [picture(number) for number in expected])
    np.testing.assert_array_equal(shuffled.column("label"), expected % 5)
