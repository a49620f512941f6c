"""`imagenet-plain` on other kinds of file: subsampled, small, very large, and PNG."""

import functools
import io

from benchmarks.inputs import few_photographs, kept, photograph_like
from benchmarks.peers import peer, peers_for
from benchmarks.rows import Measure, Row
from benchmarks.suites.photographs import first_pass, indexed
from benchmarks.workloads import BATCH

_WORKLOAD = "imagenet-plain"
_PHONE = (4000, 3000)
# How many files, how many different ones, their size unless it is the photograph's, and how they are saved.
# Pillow halves the colour of a JPEG both ways (4:2:0), as phones and most web sites do.
_KINDS = {
    "jpeg-420": (32 * BATCH, 125, None, {"format": "JPEG", "quality": 90}),
    "jpeg-128px": (64 * BATCH, 125, (128, 128), {"format": "JPEG", "quality": 90}),
    "jpeg-64px": (64 * BATCH, 125, (64, 64), {"format": "JPEG", "quality": 75}),
    "jpeg-12mp": (2 * BATCH, 4, _PHONE, {"format": "JPEG", "quality": 90}),
    "png": (8 * BATCH, 125, None, {"format": "PNG"}),
}


def converted(kind):
    number, different, size, options = _KINDS[kind]
    originals = sorted(few_photographs().rglob("*.jpg"))

    @functools.cache
    def convert(row):
        from PIL import Image

        # An enlarged photograph would lack detail, and decode too easily.
        image = (
            Image.fromarray(photograph_like(*size, row, 3)) if size == _PHONE else Image.open(originals[row])
        )
        image.convert("RGB").resize(size or image.size).save(file := io.BytesIO(), **options)
        return file.getvalue()

    def make(root):
        for row in range(number):
            file = root / f"class{row % 10}" / f"{row:05}.{options['format'].lower()}"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(convert(row % different))

    return kept(f"{few_photographs().name}-as-{kind}", make)


def _rows(kind):
    folder = functools.partial(converted, kind)
    later = Measure(indexed, [_WORKLOAD, folder])
    if kind == "png":  # FFCV would convert them, and tf.data's cropping decoder reads JPEGs alone.
        return [
            Row("png-uncached", later, [peer(name, _WORKLOAD, folder) for name in ("dali", "torchvision")])
        ]
    first, peers = Measure(first_pass, [_WORKLOAD, folder, few_photographs]), peers_for(_WORKLOAD, folder)
    if kind == "jpeg-12mp":  # FFCV sets aside a whole decoded image for each sample in flight: over 20 GB.
        peers = [each for each in peers if each.name != "ffcv"]
    return [Row(f"{kind}-first", first, peers), Row(f"{kind}-indexed", later, peers)]


ROWS = [row for kind in _KINDS for row in _rows(kind)]
