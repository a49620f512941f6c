"""The other loaders on images with boxes or masks. Each function returns samples a second."""

import collections
import json
import random
from pathlib import Path

import numpy as np

from benchmarks.peers.operations import import_albumentations
from benchmarks.workloads import CORES, MEAN, STD, steady_rate

BATCH = 16


def _samples(workload, folder):
    """Each image's path, and its mask's path or its boxes as xyxy."""
    if workload == "segmentation":
        return [
            (str(path), str(folder / "masks" / f"{path.stem}.png"))
            for path in sorted(folder.glob("images/*"))
        ]
    content, boxes = json.loads((folder / "boxes.json").read_text()), collections.defaultdict(list)
    for each in content["annotations"]:
        boxes[each["image_id"]].append(np.reshape(each["bbox"], (2, 2)).cumsum(axis=0).ravel())
    return [
        (str(folder / "images" / each["file_name"]), np.float32(boxes[each["id"]]))
        for each in content["images"]
    ]


def _workers_rate(load, samples):
    import torch
    from torch.utils import data

    class Rows(data.Dataset):
        def __len__(self):
            return len(samples)

        def __getitem__(self, row):
            return load(*samples[row])

    def collate(rows):
        images, targets = zip(*rows, strict=True)
        return data.default_collate(images), data.default_collate(targets) if torch.is_tensor(
            targets[0]
        ) else targets

    loader = data.DataLoader(
        Rows(), BATCH, True, num_workers=CORES, persistent_workers=True, collate_fn=collate
    )
    return steady_rate(lambda: sum(len(images) for images, _ in loader))


def torchvision_rate(workload, folder):
    import torch
    from torchvision import io, tv_tensors
    from torchvision.transforms import v2

    flip = v2.RandomHorizontalFlip()
    steps = {
        "detection": [v2.Resize((640, 640)), flip],
        "segmentation": [v2.RandomResizedCrop(512, scale=(0.25, 1)), flip],
        "ssd": [
            *(v2.RandomPhotometricDistort(), v2.RandomZoomOut(fill=(123, 117, 104)), v2.RandomIoUCrop()),
            *(v2.Resize((300, 300)), flip, v2.SanitizeBoundingBoxes(labels_getter=None)),
        ],
    }
    chain = v2.Compose(
        [*steps[workload], v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, True)]
    )

    def load(path, target):
        image = tv_tensors.Image(io.decode_image(path, "RGB"))
        if workload == "segmentation":
            pair = chain(image, tv_tensors.Mask(io.decode_image(target)))
            return [each.as_subclass(torch.Tensor) for each in pair]
        image, boxes = chain(
            image, tv_tensors.BoundingBoxes(target, format="XYXY", canvas_size=image.shape[1:])
        )
        return image.as_subclass(torch.Tensor), boxes.numpy()

    return _workers_rate(load, _samples(workload, Path(folder)))


def albumentations_rate(workload, folder):
    """It has no zoom out or IoU crop, so `ssd` gets a random pad and a crop that keeps a box."""
    import cv2
    import torch

    A = import_albumentations()
    samples = _samples(workload, Path(folder))
    steps = {
        "detection": lambda: [A.Resize(640, 640)],
        "segmentation": lambda: [A.RandomResizedCrop((512, 512), scale=(0.25, 1))],
        "ssd": lambda: [
            *(A.ColorJitter(0.125, 0.5, 0.5, 0.05, p=0.5), A.ChannelShuffle()),
            A.CropAndPad(percent=(0, 1.5), keep_size=False, fill=(123, 117, 104), p=0.5),
            *(A.BBoxSafeRandomCrop(erosion_rate=0.5, p=6 / 7), A.Resize(300, 300)),
        ],
        "mosaic": lambda: [
            A.Mosaic(target_size=(640, 640), cell_shape=(640, 640), fill=114, p=1),
            *(A.Affine(scale=(0.5, 1.5), fill=114, p=1), A.HueSaturationValue(3, 70, 40, p=1)),
        ],
    }
    boxes = (
        None
        if workload == "segmentation"
        else A.BboxParams("pascal_voc", clip=True, filter_invalid_bboxes=True)
    )
    scaling = A.ToFloat() if workload == "mosaic" else A.Normalize(MEAN, STD)
    chain = A.Compose([*steps[workload](), A.HorizontalFlip(), scaling], bbox_params=boxes)

    def opened(path, target):
        image = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
        return (
            {"image": image, "bboxes": target} if boxes else {"image": image, "mask": cv2.imread(target, 0)}
        )

    def load(path, target):
        others = [opened(*each) for each in random.sample(samples, 3)] if workload == "mosaic" else None
        done = chain(**opened(path, target), **({"mosaic_metadata": others} if others else {}))
        target = done["bboxes"] if boxes else torch.from_numpy(done["mask"].copy())
        return torch.from_numpy(done["image"]).permute(2, 0, 1), target

    return _workers_rate(load, samples)


def dali_rate(workload, folder):
    from nvidia.dali import fn, pipeline_def, types

    folder = Path(folder)
    samples = _samples(workload, folder)

    @pipeline_def(batch_size=BATCH, num_threads=CORES, device_id=None)
    def graph():
        flip = fn.random.coin_flip()
        if workload == "detection":
            places = {"file_root": str(folder / "images"), "annotations_file": str(folder / "boxes.json")}
            files, boxes, _ = fn.readers.coco(**places, ratio=True, random_shuffle=True)
            images, target = (
                fn.resize(fn.decoders.image(files), size=(640, 640)),
                fn.bb_flip(boxes, horizontal=flip),
            )
        else:
            sides = zip(*samples, strict=True)
            files, masks = (
                fn.readers.file(files=list(paths), random_shuffle=True, seed=1)[0] for paths in sides
            )
            crop = {"random_area": (0.25, 1), "seed": 2}
            images = fn.resize(fn.decoders.image_random_crop(files, **crop), size=(512, 512))
            masks = fn.decoders.image_random_crop(masks, output_type=types.GRAY, **crop)
            masks = fn.resize(masks, size=(512, 512), interp_type=types.INTERP_NN, antialias=False)
            target = fn.flip(masks, horizontal=flip)
        mean, std = ([255 * value for value in values] for values in (MEAN, STD))
        return fn.crop_mirror_normalize(images, mean=mean, std=std, mirror=flip), target

    pipeline = graph()
    return steady_rate(lambda: sum(len(pipeline.run()[0]) for _ in range(len(samples) // BATCH)))
