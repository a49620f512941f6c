"""The costs for each image that docs/distributed.md multiplies up."""

import io
import tarfile
import time

import numpy as np

import feedline as fl
from benchmarks.inputs import kept
from benchmarks.rows import Measure, Row
from benchmarks.workloads import read_once

ON_REQUEST = True
IMAGES, NODES, RANKS, BATCH = 100_000_000, 8, 64, 256
_TINY_SAMPLES, _IMAGES_A_BLOCK = 50_000, 150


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

    return sum(file.stat().st_size for file in cache_folder().glob(f"built-*/{kind}-*/*") if file.is_file())


def tar_index(path):
    read_once(path)
    read, start = fl.read.webdataset, time.process_time()
    read(path)
    return {
        "rate": _TINY_SAMPLES / (time.process_time() - start),
        "size": _cached_bytes("tar") / _TINY_SAMPLES,
    }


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


_TAR, _OVERLAP = Measure(tar_index, [tiny_samples]), Measure(overlap)
_A_CORE = "for each second of processor time"

ROWS = [
    Row("scale-tar-scan", _TAR["rate"], note=_A_CORE),
    Row("scale-tar-index", _TAR["size"], unit="bytes an image"),
    Row("scale-resume", Measure(resume), unit="s", note="rank 63 of 64, halfway through 100 million rows"),
    Row("scale-node-overlap", _OVERLAP["node"], unit="times", note="8 nodes of 8 ranks, batches of 256"),
    Row("scale-rank-overlap", _OVERLAP["rank"], unit="times", note="64 ranks, batches of 256"),
]
