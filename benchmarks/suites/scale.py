"""The costs for each image that docs/scale.md multiplies up."""

import io
import tarfile
import time
from pathlib import Path

import numpy as np

import feedline as fl
from benchmarks.inputs import few_photographs, kept, photographs
from benchmarks.rows import Measure, Row
from benchmarks.workloads import read_once

ON_REQUEST = True
IMAGES, NODES, RANKS, BATCH = 100_000_000, 8, 64, 256
_TINY_SAMPLES, _SEEK_KEYS, _IMAGES_A_BLOCK = 50_000, 1_000_000, 150


def tiny_samples():
    def make(path):
        with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive:
            for name in (f"{row:09}.{field}" for row in range(_TINY_SAMPLES) for field in ("jpg", "cls")):
                member = tarfile.TarInfo(name)
                member.size = 1
                archive.addfile(member, io.BytesIO(b"7"))

    return kept("tiny-samples.tar", make)


def _cached_bytes(kind):
    from feedline.io.storage import cache_folder

    return sum(file.stat().st_size for file in Path(cache_folder(), kind).rglob("*") if file.is_file())


def tar_index(path):
    read_once(path)
    read, start = fl.read.webdataset, time.process_time()
    read(path)
    return {
        "rate": _TINY_SAMPLES / (time.process_time() - start),
        "size": _cached_bytes("tar") / _TINY_SAMPLES,
    }


def seek_index(folder, rehearsal):
    fl.read.image_folder(rehearsal).prepare()
    read_once(folder)
    before, start = _cached_bytes("seek"), time.process_time()
    images = len(fl.read.image_folder(folder).prepare())
    return {"rate": images / (time.process_time() - start), "size": (_cached_bytes("seek") - before) / images}


def seek_table():
    """What a process pays to find its way about an index that is on disk."""
    import tracemalloc

    from feedline.codecs.seek_index import SeekIndex, index_of

    written = index_of("benchmark")
    for keys in np.array_split(np.arange(_SEEK_KEYS), 200):
        written.add(dict.fromkeys(keys.tolist(), b"record"))
        written.save()
    index = SeekIndex(written.folder)
    tracemalloc.start()
    start = time.process_time()
    assert index.has(keys).all()
    seconds, (held, peak) = time.process_time() - start, tracemalloc.get_traced_memory()
    return {"rate": _SEEK_KEYS / seconds, "held": held / _SEEK_KEYS, "peak": peak / _SEEK_KEYS}


def _loader(shuffle, rank):
    rows = fl.from_arrays(label=np.broadcast_to(np.int64(0), IMAGES))
    return fl.Loader(rows, BATCH, shuffle=shuffle, seed=0, shard=(rank, RANKS))


def resume():
    """Seconds to the first batch of labels, in the middle of an epoch."""
    next(iter(_loader(True, 0)))
    start = time.perf_counter()
    loader = _loader(True, RANKS - 1)
    loader.load_state_dict({**loader.state_dict(), "delivered": IMAGES // 2})
    next(iter(loader))
    return time.perf_counter() - start


def overlap():
    """Blocks that a node's batches, or a rank's, touch under shuffle="blocks", over those that they would fill."""
    from feedline.order import samplers

    offsets = np.arange(0, IMAGES, _IMAGES_A_BLOCK)
    order = samplers.shuffled_in_blocks(samplers.in_order(int(offsets[-1])), offsets, np.uint64(0))
    blocks = order.rows_at(np.arange(50 * RANKS * BATCH)) // _IMAGES_A_BLOCK

    def touched(readers):
        own = blocks.reshape(50, readers, -1).swapaxes(0, 1)
        return sum(len(np.unique(share)) for share in own) / len(np.unique(blocks))

    return {"node": touched(NODES), "rank": touched(RANKS)}


_TAR, _SEEK = Measure(tar_index, [tiny_samples]), Measure(seek_index, [photographs, few_photographs])
_TABLE, _OVERLAP = Measure(seek_table), Measure(overlap)
_A_CORE = "for each second of processor time"

ROWS = [
    Row("scale-tar-scan", _TAR["rate"], note=_A_CORE),
    Row("scale-tar-index", _TAR["size"], unit="bytes an image"),
    Row("scale-prepare", _SEEK["rate"], note=_A_CORE),
    Row("scale-seek-index", _SEEK["size"], unit="bytes an image"),
    Row("scale-seek-load", _TABLE["rate"], note=_A_CORE),
    Row("scale-seek-table", _TABLE["held"], unit="bytes an image"),
    Row("scale-seek-table-peak", _TABLE["peak"], unit="bytes an image"),
    Row("scale-resume", Measure(resume), unit="s", note="rank 63 of 64, halfway through 100 million rows"),
    Row("scale-node-overlap", _OVERLAP["node"], unit="times", note="8 nodes of 8 ranks, batches of 256"),
    Row("scale-rank-overlap", _OVERLAP["rank"], unit="times", note="64 ranks, batches of 256"),
]
