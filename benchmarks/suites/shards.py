"""The `imagenet` workload from tar shards and Parquet, on the local disk and from object storage."""

import json
import os
import random
import tarfile
import tempfile
from pathlib import Path

import feedline as fl
from benchmarks import ours, slow_store
from benchmarks.inputs import CLASSES, few_photographs, kept, photographs
from benchmarks.peers.pytorch import chain, worker_loader
from benchmarks.rows import Measure, Row
from benchmarks.workloads import BATCH, CORES, count, read_once, steady_rate

_SHARDS = max(8, CORES)


def _sharded(folder, suffix, write):
    def make(root):
        root.mkdir()
        files = sorted(folder.glob("*/*"))
        random.Random(0).shuffle(files)
        for shard in range(_SHARDS):
            samples = [(file, int(file.parent.name.removeprefix("class"))) for file in files[shard::_SHARDS]]
            write(root / f"{shard:03}.{suffix}", samples)

    return kept(f"{folder.name}-{_SHARDS}-{suffix}", make)


def _write_tar(path, samples):
    with (
        tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive,
        tempfile.NamedTemporaryFile() as text,
    ):
        for file, label in samples:
            Path(text.name).write_text(str(label))
            archive.add(text.name, f"{file.stem}.cls")
            archive.add(file, file.name)


def _write_parquet(path, samples):
    """Like image sets on the Hugging Face Hub: Snappy, and 100 rows a group."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    names = [str(label) for label in range(CLASSES)]
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": names}}
    # Bytes after a JPEG's end are ignored. These keep Parquet from storing copies of a photograph only once.
    images = [{"bytes": file.read_bytes() + file.stem.encode(), "path": file.name} for file, _ in samples]
    columns = {"image": images, "label": [label for _, label in samples]}
    table = pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, path, row_group_size=100, compression="snappy")


def tar_shards():
    return _sharded(photographs(), "tar", _write_tar)


def few_tar_shards():
    return _sharded(few_photographs(), "tar", _write_tar)


def parquet_shards():
    return _sharded(photographs(), "parquet", _write_parquet)


def few_parquet_shards():
    return _sharded(few_photographs(), "parquet", _write_parquet)


def first_pass(reader, folder, rehearsal, shuffle=True):
    read_once(folder)

    def open_loader(path):
        return ours.loader(getattr(fl.read, reader)(path), "imagenet", shuffle=shuffle)

    return ours.first_pass_rate(open_loader, folder, rehearsal)


def later_pass(reader, folder):
    loader = ours.loader(getattr(fl.read, reader)(folder), "imagenet", cache=False)
    return steady_rate(lambda: count(loader))


def first_pass_from_store(folder, rehearsal):
    read_once(folder)
    with slow_store.serving(str(Path(folder).parent)) as options:

        def open_loader(path):
            address = f"s3://{Path(path).name}/{{000..{_SHARDS - 1:03}}}.tar"
            dataset = fl.read.webdataset(address, storage_options=options)
            return ours.loader(dataset, "imagenet", shuffle="blocks")

        return ours.first_pass_rate(open_loader, folder, rehearsal)


def webdataset_rate(folder):
    import webdataset

    shards = webdataset.WebDataset(sorted(map(str, Path(folder).iterdir())), shardshuffle=_SHARDS)
    samples = shards.shuffle(1000).decode("pil").to_tuple("jpg", "cls").map_tuple(chain("imagenet"), int)
    loader = worker_loader(samples.batched(BATCH), batch_size=None, shuffle=False)
    return steady_rate(lambda: count(loader))


def datasets_rate(folder):
    """From its own Arrow copy of the files, which is made before the clock starts."""
    os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1", HF_HOME=tempfile.mkdtemp())
    import datasets

    steps = chain("imagenet")

    def prepare(batch):
        return {**batch, "image": [steps(image.convert("RGB")) for image in batch["image"]]}

    dataset = datasets.Dataset.from_parquet(sorted(map(str, Path(folder).iterdir())))
    loader = worker_loader(dataset.with_transform(prepare))
    return steady_rate(lambda: sum(len(batch["label"]) for batch in loader))


_TAR, _PARQUET = [tar_shards, few_tar_shards], [parquet_shards, few_parquet_shards]
_WEBDATASET = Measure(webdataset_rate, [tar_shards], "webdataset", ["webdataset", "torchvision"])
_DATASETS = Measure(datasets_rate, [parquet_shards], "datasets", ["datasets", "torchvision"])

ROWS = [
    Row("tar-first", Measure(first_pass, ["webdataset", *_TAR], repeat=2), [_WEBDATASET], 2),
    Row("tar-later", Measure(later_pass, ["webdataset", tar_shards]), [_WEBDATASET], 2),
    Row("parquet-first", Measure(first_pass, ["parquet", *_PARQUET], repeat=2), [_DATASETS], 2),
    Row("parquet-later", Measure(later_pass, ["parquet", parquet_shards]), [_DATASETS], 2),
    Row(
        "tar-s3-first",
        Measure(first_pass_from_store, _TAR, needs=["s3fs", "numba"], repeat=2),
        [Measure(first_pass, ["webdataset", *_TAR, "blocks"], "Feedline, local", repeat=2)],
        0.7,
        note="through s3fs, from a minimal server on loopback that adds 20 ms to each request",
    ),
]
