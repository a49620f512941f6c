"""DALI on the CPU."""

import numpy as np

from benchmarks.workloads import BATCH, CORES, IN_MEMORY, JITTER, random_arrays, statistics, steady_rate


def _from_memory(workload):
    from nvidia.dali import fn, types

    pixels, classes = random_arrays(IN_MEMORY[workload])
    random = np.random.default_rng(0)

    def next_batch():
        rows = random.integers(len(classes), size=BATCH)
        return pixels[rows], classes[rows]

    images, labels = fn.external_source(next_batch, num_outputs=2, layout=["HWC", ""])
    if workload == "cifar":
        corner = fn.random.uniform(values=list(range(-4, 5)), shape=[2], dtype=types.INT32)
        images = fn.slice(images, axes=[0, 1], start=corner, shape=[32, 32], out_of_bounds_policy="pad")
    elif workload == "cifar224":
        images = fn.resize(images, size=[224, 224])
    return images, labels


def _from_files(workload, folder):
    from nvidia.dali import fn

    files, labels = fn.readers.file(file_root=folder, random_shuffle=True, initial_fill=256, name="files")
    if workload == "imagenet-eval":
        return fn.resize(fn.decoders.image(files), size=[256, 256]), labels
    crops = fn.decoders.image_random_crop(files, random_area=[0.08, 1], random_aspect_ratio=[3 / 4, 4 / 3])
    images = fn.resize(crops, size=[224, 224])
    if workload == "imagenet":
        names = "brightness", "contrast", "saturation"
        factors = {name: fn.random.uniform(range=[1 - JITTER, 1 + JITTER]) for name in names}
        images = fn.color_twist(images, **factors)
    return images, labels


def rate(workload, folder=None):
    from nvidia.dali import Pipeline, fn

    with Pipeline(batch_size=BATCH, num_threads=CORES, device_id=None) as pipeline:
        images, labels = _from_files(workload, folder) if folder else _from_memory(workload)
        mean, deviation = statistics(workload, 255)
        options = {"crop": (224, 224)} if workload == "imagenet-eval" else {}
        if workload in ("cifar", "imagenet", "imagenet-plain"):
            options["mirror"] = fn.random.coin_flip()
        pipeline.set_outputs(fn.crop_mirror_normalize(images, mean=mean, std=deviation, **options), labels)
    pipeline.build()
    steps = (pipeline.epoch_size("files") if folder else IN_MEMORY[workload][0]) // BATCH
    return steady_rate(lambda: sum(len(pipeline.run()[1]) for _ in range(steps)))
