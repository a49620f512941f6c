"""Telling apart, by their content, the data sets that share file names."""

import contextlib
import gzip
import zlib
from pathlib import Path

from feedline.read.common import first_bytes
from feedline.read.idx import GZIP_MAGIC

# The first eight labels of each training set and test set.
_FIRST_LABELS = {
    bytes(map(int, labels)): name
    for name, splits in {
        "mnist": ("50419213", "72104149"),
        "fashion-mnist": ("90030272", "92116146"),
        "kmnist": ("87014248", "29383383"),
    }.items()
    for labels in splits
}
_WIKITEXT2_LINES = 36_718
# WikiText-2 trains on 2 million words, and WikiText-103 on 103 million.
_LARGER_THAN_WIKITEXT2 = 100 << 20


def recognise(files: list[Path]) -> str | None:
    """The name of the entry that `files` certainly belong to. None says nothing against them."""
    last = files[-1]
    with contextlib.suppress(OSError, EOFError, zlib.error):
        if last.name.startswith(("train-labels", "t10k-labels")):
            training = last.with_name(last.name.replace("t10k", "train"))
            return _by_first_labels(last) or _by_first_labels(training)
        if last.match("wiki.*.tokens"):
            train = last.with_name("wiki.train.tokens")
            if train.stat().st_size > _LARGER_THAN_WIKITEXT2:
                return "wikitext-103"
            if train.read_bytes().count(b"\n") == _WIKITEXT2_LINES:
                return "wikitext-2"
    return None


def _by_first_labels(path: Path) -> str | None:
    with gzip.open(path) if first_bytes(path, 2) == GZIP_MAGIC else path.open("rb") as labels:
        return _FIRST_LABELS.get(labels.read(16)[8:])
