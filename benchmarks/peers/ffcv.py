"""FFCV, from its own file of JPEGs encoded again at quality 90, or of raw pixels. Converting is untimed."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.inputs import kept
from benchmarks.workloads import (
    BATCH,
    CORES,
    IN_MEMORY,
    JITTER,
    count,
    random_arrays,
    statistics,
    steady_rate,
)


def _convert(samples, mode, path):
    from ffcv.fields import IntField, RGBImageField
    from ffcv.writer import DatasetWriter

    fields = {"image": RGBImageField(write_mode=mode, jpeg_quality=90), "label": IntField()}
    DatasetWriter(str(path), fields, page_size=2**24, num_workers=CORES).from_indexed_dataset(samples)
    return path


def _image_steps(workload):
    from ffcv import transforms
    from ffcv.fields import decoders

    size, flip = (224, 224), transforms.RandomHorizontalFlip()
    if workload == "cifar":
        steps = [decoders.SimpleRGBImageDecoder(), flip, transforms.RandomTranslate(4)]
    elif workload in ("cifar224", "imagenet-eval"):
        steps = [decoders.CenterCropRGBImageDecoder(size, ratio=1 if workload == "cifar224" else 224 / 256)]
    else:
        steps = [decoders.RandomResizedCropRGBImageDecoder(size), flip]
    if workload == "imagenet":
        colours = transforms.RandomBrightness, transforms.RandomContrast, transforms.RandomSaturation
        steps += [colour(JITTER, p=1) for colour in colours]
    normalise = transforms.NormalizeImage(*np.float32(statistics(workload, 255)), np.float32)
    return [*steps, normalise, transforms.ToTensor(), transforms.ToTorchImage()]


def rate(workload, folder=None, mode="jpg"):
    from ffcv.fields.decoders import IntDecoder
    from ffcv.loader import Loader, OrderOption
    from ffcv.transforms import ToTensor
    from torchvision.datasets import ImageFolder

    if folder:
        file = kept(
            f"{Path(folder).name}-{mode}.beton", lambda path: _convert(ImageFolder(folder), mode, path)
        )
    else:
        images, labels = random_arrays(IN_MEMORY[workload])
        samples = list(zip(images, labels.tolist(), strict=True))
        file = _convert(samples, "raw", Path(tempfile.mkdtemp(), "arrays.beton"))
    pipelines = {"image": _image_steps(workload), "label": [IntDecoder(), ToTensor()]}
    loader = Loader(str(file), BATCH, CORES, os_cache=True, order=OrderOption.RANDOM, pipelines=pipelines)
    return steady_rate(lambda: count(loader))


def raw_rate(workload, folder):
    return rate(workload, folder, mode="raw")
