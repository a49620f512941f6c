"""Detection and segmentation from JPEG files with no pixel cache, and opening annotations of COCO's size."""

import json
import os
import resource
import shutil
import sys
import tempfile
import time

import numpy as np

import feedline as fl
from benchmarks.inputs import few_photographs, kept
from benchmarks.peers import annotated
from benchmarks.rows import Measure, Row
from benchmarks.workloads import MEAN, STD, count, steady_rate

_FILES, _BOXES_AN_IMAGE = 512, 7
_COCO_IMAGES, _COCO_OBJECTS, _CORNERS = 118_000, 860_000, 24


def annotated_photographs():
    """images/, boxes.json, and masks/ with an ellipse in each box."""
    originals = sorted(few_photographs().rglob("*.jpg"))

    def make(root):
        from PIL import Image, ImageDraw

        (root / "images").mkdir(parents=True)
        (root / "masks").mkdir()
        random, images, objects = np.random.default_rng(0), [], []
        for row in range(_FILES):
            width, height = size = Image.open(
                shutil.copyfile(originals[row % len(originals)], root / f"images/{row}.jpg")
            ).size
            images.append({"id": row, "file_name": f"{row}.jpg", "width": width, "height": height})
            mask = Image.new("L", size)
            for label in random.integers(1, 21, _BOXES_AN_IMAGE).tolist():
                sides = random.uniform(0.05, 0.6, 2) * size
                corner = random.random(2) * (size - sides)
                ImageDraw.Draw(mask).ellipse([*corner, *(corner + sides)], label)
                box = [*corner.round(2).tolist(), *sides.round(2).tolist()]
                objects.append(
                    {"id": len(objects), "image_id": row, "category_id": label, "bbox": box, "iscrowd": 0}
                )
            mask.save(root / f"masks/{row}.png")
        categories = [{"id": label, "name": str(label)} for label in range(1, 21)]
        (root / "boxes.json").write_text(
            json.dumps({"images": images, "annotations": objects, "categories": categories})
        )

    return kept(f"{few_photographs().name}-annotated", make)


def full_annotations():
    """As many images, objects and corners as COCO's training set has."""

    def make(path):
        random = np.random.default_rng(0)
        outlines = [json.dumps([(400 * random.random(2 * _CORNERS)).round(2).tolist()]) for _ in range(997)]
        images = [
            {"id": row, "file_name": f"{row:012}.jpg", "width": 640, "height": 480}
            for row in range(_COCO_IMAGES)
        ]
        categories = [{"id": label, "name": str(label)} for label in range(80)]
        with path.open("w") as file:
            file.write(
                f'{{"images": {json.dumps(images)}, "categories": {json.dumps(categories)}, "annotations": ['
            )
            for number, owner in enumerate(random.integers(_COCO_IMAGES, size=_COCO_OBJECTS).tolist()):
                file.write(
                    f'{", " if number else ""}{{"segmentation": {outlines[number % 997]}, "area": 702.1, "iscrowd": 0, '
                    f'"image_id": {owner}, "bbox": [{number % 400}.07, 395.93, 38.65, 28.67], '
                    f'"category_id": {number % 80}, "id": {number}}}'
                )
            file.write("]}")

    return kept("coco-sized.json", make)


def loader(workload, folder, **options):
    from feedline import transforms as T

    ending = [T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)]
    chain = {
        "detection": [T.Resize((640, 640)), *ending],
        "segmentation": [T.RandomResizedCrop(512, (0.25, 1)), *ending],
        "ssd": fl.presets.ssd(),
        "mosaic": fl.presets.yolo(),
    }[workload]
    if workload == "segmentation":
        dataset = fl.read.pairs(f"{folder}/images", f"{folder}/masks")
    else:
        dataset = fl.read.coco(f"{folder}/boxes.json", f"{folder}/images").select("image", "boxes", "labels")
    options = {"shuffle": True, "seed": 0, "framework": "torch", "cache": False, **options}
    return fl.Loader(dataset, annotated.BATCH, transform=chain, **options)


def ours(workload, folder):
    batches = loader(workload, folder)
    return steady_rate(lambda: count(batches))


def _cost_of(work):
    start = time.perf_counter()
    work()
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"seconds": seconds, "megabytes": peak / (1e6 if sys.platform == "darwin" else 1e3)}


def opening(path):
    read = fl.read.coco
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FEEDLINE_CACHE"] = cache
        first = _cost_of(lambda: read(path, cache))
        return first | {"again": _cost_of(lambda: read(path, cache))["seconds"]}


def opening_by_pycocotools(path):
    from pycocotools.coco import COCO

    return _cost_of(lambda: COCO(path))


_PEERS = {
    "dali": (annotated.dali_rate, ["nvidia.dali"]),
    "albumentations": (annotated.albumentations_rate, ["albumentations", "torch"]),
    "torchvision": (annotated.torchvision_rate, ["torch", "torchvision"]),
}


def _row(workload, target, *peers):
    arguments = [workload, annotated_photographs]
    measures = [Measure(_PEERS[name][0], arguments, name, _PEERS[name][1]) for name in peers]
    return Row(workload, Measure(ours, arguments), measures, target)


_OPENING = Measure(opening, [full_annotations])
_THEIRS = Measure(opening_by_pycocotools, [full_annotations], "pycocotools", ["pycocotools"])
ROWS = [
    _row("detection", 5, *_PEERS),
    _row("segmentation", 4, *_PEERS),
    _row("ssd", 3, "albumentations", "torchvision"),
    _row("mosaic", 3, "albumentations"),
    Row("coco-opens", _OPENING["seconds"], [_THEIRS["seconds"]], 2, "s"),
    Row("coco-memory", _OPENING["megabytes"], [_THEIRS["megabytes"]], 2, "MB"),
    Row("coco-opens-again", _OPENING["again"], target=0.2, unit="s"),
]
