"""Paddle's DataLoader, on `cifar224`."""

from benchmarks.peers.pytorch import Samples
from benchmarks.workloads import BATCH, CORES, IN_MEMORY, count, random_arrays, statistics, steady_rate


def rate(workload):
    from paddle import io
    from paddle.vision import transforms
    from PIL import Image

    class PaddleSamples(Samples, io.Dataset):
        pass

    normalise = transforms.Normalize(*statistics(workload))
    chain = transforms.Compose([Image.fromarray, transforms.Resize(224), transforms.ToTensor(), normalise])
    samples = PaddleSamples(*random_arrays(IN_MEMORY[workload]), chain)
    loader = io.DataLoader(samples, batch_size=BATCH, shuffle=True, num_workers=CORES)
    return steady_rate(lambda: count(loader))
