"""JPEG folders: the first pass and later ones without the pixel cache, and later ones with it."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import feedline as fl
from benchmarks import ours
from benchmarks.inputs import few_photographs, kept, photographs
from benchmarks.peers import peer, peers_for, pytorch
from benchmarks.rows import Measure, Row, Skip
from benchmarks.workloads import BATCH, count, read_once, steady_rate

# Without the pixel cache, and with it.
_TARGETS = {"imagenet": (4.5, 10), "imagenet-plain": (3.5, 4), "imagenet-eval": (3, 8)}
_FIRST_BATCH = """
import sys, time
start = time.perf_counter()
import feedline as fl
from benchmarks import ours
next(iter(ours.loader(fl.read.image_folder(sys.argv[1]), "imagenet", framework="numpy")))
print(time.perf_counter() - start)
"""
_REOPENING = """
import re, sys, time
start = time.perf_counter()
import feedline as fl
assert len(fl.read.image_folder(sys.argv[1])) == 1_000_000
print(time.perf_counter() - start, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def first_pass(workload, folder, rehearsal):
    read_once(folder)
    return ours.first_pass_rate(
        lambda root: ours.loader(fl.read.image_folder(root), workload, cache=False), folder, rehearsal
    )


def later_pass(workload, folder):
    batches = ours.loader(fl.read.image_folder(folder), workload, cache=False)
    return steady_rate(lambda: count(batches))


def cached(workload, folder):
    batches = ours.loader(fl.read.image_folder(folder), workload)
    count(batches)  # Where fresh memory is slow, the cache fills in the second epoch.
    return steady_rate(lambda: count(batches))


def beside_busy_python(folder, cache):
    """One thread's rate on `imagenet` while the main thread runs pure Python, and how much slower that is."""
    dataset = fl.read.image_folder(folder)
    batches, rates = ours.loader(dataset, "imagenet", cache=cache, threads=1), []

    def measure():
        rates.append(steady_rate(lambda: count(batches)))

    count(batches)
    measure()
    consumer = threading.Thread(target=measure)
    consumer.start()
    while consumer.is_alive():
        sum(range(1000))
    return {"rate": rates[1], "slowdown": rates[0] / rates[1]}


def first_batch(folder):
    """Seconds to the first batch of a new process, imports included: with no kernel compiled, and then again."""
    with tempfile.TemporaryDirectory() as kernels:
        command, variables = (
            [sys.executable, "-c", _FIRST_BATCH, folder],
            {**os.environ, "NUMBA_CACHE_DIR": kernels},
        )
        ever, *later = (float(subprocess.check_output(command, env=variables)) for _ in range(3))
    return {"ever": ever, "again": min(later)}


def thousand_photographs():
    return photographs(8 * BATCH)


def million_files():
    """A thousand folders of a thousand names, which are links to one empty file a folder."""

    def make(root):
        for label in range(1000):
            (folder := root / f"n{label:08}").mkdir(parents=True)
            first, *others = (f"{folder}/{folder.name}_{number}.JPEG" for number in range(1000))
            Path(first).touch()
            for other in others:
                os.link(first, other)
        time.sleep(2)  # The listing of a folder that has only just changed is not kept.

    return kept("million-files", make)


def opening(folder):
    """Seconds and peak megabytes of new processes that open the folder, their imports included."""
    if sys.platform != "linux":
        raise Skip("peak memory is read from /proc")
    runs = [subprocess.check_output([sys.executable, "-c", _REOPENING, folder]).split() for _ in range(3)]
    (first, _), *later = np.array(runs, float)
    seconds, kibibytes = np.min(later, axis=0)
    return {"first": first, "again": seconds, "megabytes": kibibytes * 1024 / 1e6}


def top_one_differences(folder):
    """The percentage of distinct photographs whose label from ResNet-18 depends on the loader."""
    import torch
    import torchvision
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = torchvision.models.resnet18().eval()
    try:
        model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    except OSError as error:
        raise Skip(f"the weights cannot be fetched: {type(error).__name__}") from error
    theirs = torchvision.datasets.ImageFolder(folder, pytorch.chain("imagenet-eval"))
    rows = sorted({Path(path).read_bytes(): row for row, (path, _) in enumerate(theirs.samples)}.values())
    dataset = fl.read.image_folder(folder).subset(rows)
    loaders = (
        ours.loader(dataset, "imagenet-eval", shuffle=False, cache=False),
        torch.utils.data.DataLoader(torch.utils.data.Subset(theirs, rows), BATCH),
    )
    with torch.inference_mode():
        left, right = (torch.cat([model(images).argmax(1) for images, _ in each]) for each in loaders)
    return 100 * (left != right).double().mean().item()


def _rows(workload, target, cached_target):
    first = Measure(first_pass, [workload, photographs, few_photographs], repeat=2)
    from_jpegs, from_pixels = peers_for(workload, photographs), [peer("ffcv-raw", workload, photographs)]
    return [
        Row(f"{workload}-first", first, from_jpegs, target),
        Row(f"{workload}-later", Measure(later_pass, [workload, photographs]), from_jpegs, target),
        Row(f"{workload}-cached", Measure(cached, [workload, photographs]), from_pixels, cached_target),
    ]


_BUSY_NOTE = "one thread, beside a main thread that runs pure Python without a pause"
_BUSY = Measure(beside_busy_python, [thousand_photographs, False])
_START = Measure(first_batch, [few_photographs])
_MILLION = Measure(opening, [million_files])
_MODEL_NEEDS = ["simplejpeg", "torchvision", "huggingface_hub", "safetensors"]

ROWS = [
    *(row for workload, targets in _TARGETS.items() for row in _rows(workload, *targets)),
    Row("imagenet-busy", _BUSY["rate"], note=_BUSY_NOTE),
    Row("imagenet-busy-slowdown", _BUSY["slowdown"], target=1.43, unit="times", note="0.7 of the idle rate"),
    Row(
        "imagenet-busy-cached",
        Measure(beside_busy_python, [thousand_photographs, "auto"])["rate"],
        note=_BUSY_NOTE,
    ),
    Row("first-batch-ever", _START["ever"], target=20, unit="s", note="with every kernel to compile"),
    Row("first-batch-again", _START["again"], target=1, unit="s"),
    Row("million-open", _MILLION["first"], unit="s"),
    Row("million-reopen", _MILLION["again"], target=1, unit="s"),
    Row("million-memory", _MILLION["megabytes"], target=200, unit="MB"),
    Row(
        "top-1-differs",
        Measure(top_one_differences, [thousand_photographs], needs=_MODEL_NEEDS),
        target=2,
        unit="%",
        note="of photographs, for a pretrained ResNet-18 through Feedline and through torchvision",
    ),
]
