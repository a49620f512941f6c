"""`imagenet-plain` on other kinds of file: subsampled, small, very large, and PNG."""

import functools
import io

from benchmarks.inputs import few_photographs, kept, photograph_like
from benchmarks.peers import peer, peers_for
from benchmarks.rows import Measure, Row
from benchmarks.suites.photographs import first_pass, later_pass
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
_REHEARSAL = (BATCH, 8, (300, 300), {"format": "PNG"})
_TARGETS = {"jpeg-420": 3, "jpeg-12mp": 2, "png": 2}


def converted(kind):
    number, different, size, options = _REHEARSAL if kind == "png-rehearsal" else _KINDS[kind]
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
    peers, target = peers_for(_WORKLOAD, folder), _TARGETS.get(kind)
    if kind == "png":  # FFCV would convert them, and tf.data's cropping decoder reads JPEGs alone.
        peers = [peer(name, _WORKLOAD, folder) for name in ("dali", "spdl", "torchvision")]
    if kind == "jpeg-12mp":  # FFCV sets aside a whole decoded image for each sample in flight: over 20 GB.
        peers = [each for each in peers if each.name != "ffcv"]
    # The rehearsal must compile the same kernels.
    rehearsal = functools.partial(converted, "png-rehearsal") if kind == "png" else few_photographs
    return [
        Row(f"{kind}-first", Measure(first_pass, [_WORKLOAD, folder, rehearsal]), peers, target),
        Row(f"{kind}-later", Measure(later_pass, [_WORKLOAD, folder]), peers, target),
    ]


ROWS = [row for kind in _KINDS for row in _rows(kind)]
