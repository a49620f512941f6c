"""Delivery to a GPU, and how the CPU path scales with the cores that such a machine has."""

import os

import feedline as fl
from benchmarks import ours
from benchmarks.inputs import photographs
from benchmarks.peers import gpu
from benchmarks.rows import Measure, Row, Skip
from benchmarks.workloads import BATCH, CORES, IN_MEMORY, count

ON_REQUEST = True
_FROM_FILES = {"decode": "gpu", "cache": False}


def _loader(workload, folder, options):
    gpu.need_gpu()
    dataset = fl.read.image_folder(folder) if folder else ours.in_memory(IN_MEMORY[workload])
    return ours.loader(dataset, workload, device=gpu.DEVICE, **options)


def delivered(workload, folder, options):
    loader = _loader(workload, folder, options)
    count(loader)  # Epochs that were prefetched while the cache filled are over after the warm-up.
    rate = gpu.finished_rate(lambda: count(loader))
    if "rendered on the GPU" not in loader.explain():
        raise RuntimeError(loader.explain())
    return rate


def training(folder, constant):
    """ResNet-18 in bfloat16, on batches from JPEG files or on the first of them again and again."""
    import torch
    from torchvision.models import resnet18

    options = {**_FROM_FILES, "dtype": "bfloat16", "layout": "channels_last", "last": "drop"}
    batches = loader = _loader("imagenet", folder, options)
    if constant:
        batches = [next(iter(loader))] * len(loader)
        loader.close()
    torch.backends.cudnn.benchmark = True
    model = resnet18().to(gpu.DEVICE, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    def epoch():
        for images, labels in batches:
            with torch.autocast(gpu.DEVICE, torch.bfloat16):
                loss = torch.nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return BATCH * len(batches)

    return gpu.finished_rate(epoch)


def on_cores(cores, workload, folder):
    if cores > CORES or not hasattr(os, "sched_setaffinity"):
        raise Skip("too few cores, or no way to choose among them")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    return ours.steady(workload, folder, {"cache": False})


def _imagenet(name="feedline", **options):
    return Measure(delivered, ["imagenet", photographs, options], name=name)


_DECODERS = [
    Measure(gpu.nvimagecodec_rate, [photographs], "nvimagecodec", ["nvidia.nvimgcodec", "torchvision"]),
    Measure(gpu.decode_jpeg_rate, [photographs], "decode_jpeg", ["torchvision"]),
]

ROWS = [
    Row(
        "gpu-cifar",
        Measure(delivered, ["cifar", None, {}]),
        [Measure(gpu.whole_epoch_rate, name="whole-epoch-torch", needs=["torch"])],
        target=4,
    ),
    Row("gpu-files", _imagenet(**_FROM_FILES), _DECODERS, 2, note="all of `imagenet`; the peers only decode"),
    Row("gpu-decoder", _imagenet(**_FROM_FILES), [_imagenet("CPU decoding", decode="cpu", cache=False)], 1),
    Row("gpu-resident", _imagenet(), target=150_000),
    Row(
        "gpu-resnet",
        Measure(training, [photographs, False]),
        [Measure(training, [photographs, True], name="constant batch")],
        target=0.95,
    ),
    *(
        Row(f"cores-{workload}-{cores}", Measure(on_cores, [cores, workload, folder]))
        for workload, folder in (("cifar", None), ("imagenet", photographs))
        for cores in (1, 2, 4, 8, 16)
    ),
]
