"""SPDL on threads, as in its ImageNet example: FFmpeg decodes and filters, and PyTorch normalises each batch."""

import math
import random
from pathlib import Path

from benchmarks.workloads import BATCH, CORES, JITTER, statistics, steady_rate


def _filters(workload, width, height):
    if workload == "imagenet-eval":
        return "scale=256:256:flags=bilinear,format=rgb24,crop=224:224"
    area, ratio = width * height * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
    across, down = min(round(math.sqrt(area * ratio)), width), min(round(math.sqrt(area / ratio)), height)
    corner = random.randint(0, width - across), random.randint(0, height - down)
    steps = [f"crop={across}:{down}:{corner[0]}:{corner[1]}", "scale=224:224:flags=bilinear"]
    if random.random() < 0.5:
        steps.append("hflip")
    if workload == "imagenet":
        light, contrast, colour = (random.uniform(1 - JITTER, 1 + JITTER) for _ in range(3))
        steps.append(f"eq=brightness={(light - 1) / 2}:contrast={contrast}:saturation={colour}")
    return ",".join([*steps, "format=rgb24"])


def rate(workload, folder):
    import spdl.io
    import torch
    from spdl.pipeline import PipelineBuilder

    torch.set_num_threads(1)
    paths = sorted(map(str, Path(folder).glob("*/*")))
    mean, deviation = (torch.tensor(values).view(3, 1, 1) for values in statistics(workload, 255))

    def decode(path):
        packets = spdl.io.demux_image(path)
        filters = _filters(workload, packets.codec.width, packets.codec.height)
        return spdl.io.decode_packets(packets, filter_desc=filters)

    def collate(frames):
        pixels = spdl.io.to_torch(spdl.io.convert_frames(frames)).permute(0, 3, 1, 2)
        return pixels.float().sub_(mean).div_(deviation)

    def epoch():
        builder = (
            PipelineBuilder().add_source(random.sample(paths, len(paths))).pipe(decode, concurrency=CORES)
        )
        pipeline = builder.aggregate(BATCH).pipe(collate).add_sink(3).build(num_threads=CORES + 1)
        with pipeline.auto_stop():
            samples = sum(map(len, pipeline))
        assert samples == len(paths)  # It drops the files that fail.
        return samples

    decode(paths[0])  # SPDL starts its logging on first use, and aborts if two threads do that at once.
    return steady_rate(epoch)
