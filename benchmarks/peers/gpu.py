"""Peers on a GPU: whole-epoch augmentation in PyTorch, and NVIDIA's JPEG decoders with nothing after them."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.rows import Skip
from benchmarks.workloads import BATCH, IN_MEMORY, count, random_arrays, statistics, steady_rate

DEVICE = "cuda"


def need_gpu():
    import torch

    if not torch.cuda.is_available():
        raise Skip("no GPU")


def finished_rate(epoch):
    """`steady_rate`, where an epoch ends only when the GPU has done the work that it queued."""
    import torch

    def finished():
        samples = epoch()
        torch.cuda.current_stream().synchronize()
        return samples

    return steady_rate(finished)


def whole_epoch_rate():
    """CIFAR lies on the GPU, normalised, padded and mirrored beforehand. One gather makes an epoch."""
    import torch
    from torch.nn import functional

    need_gpu()
    pixels, labels = (torch.from_numpy(array).to(DEVICE) for array in random_arrays(IN_MEMORY["cifar"]))
    mean, deviation = (torch.tensor(each, device=DEVICE)[:, None, None] for each in statistics("cifar", 255))
    padded = (functional.pad(pixels.permute(0, 3, 1, 2), [4, 4, 4, 4]).contiguous() - mean) / deviation
    windows = torch.stack([padded, padded.flip(3)]).unfold(3, 32, 1).unfold(4, 32, 1)

    def epoch():
        rows = torch.randperm(len(labels), device=DEVICE)
        mirrored, top, left = (torch.randint(choices, rows.shape, device=DEVICE) for choices in (2, 9, 9))
        images = windows[mirrored, rows, :, top, left]
        return count(zip(images.split(BATCH), labels[rows].split(BATCH), strict=True))

    return finished_rate(epoch)


def nvimagecodec_rate(folder):
    """Only random resized crops' windows are decoded. Files are read and parsed beforehand."""
    import torch
    from nvidia import nvimgcodec
    from torchvision.transforms import RandomResizedCrop

    need_gpu()
    files, crops = _files(folder), []
    streams = list(map(nvimgcodec.CodeStream, files))
    for stream in streams:
        like = torch.empty(1, stream.height, stream.width, device="meta")
        top, left, height, width = RandomResizedCrop.get_params(like, (0.08, 1), (3 / 4, 4 / 3))
        crops.append(
            stream.get_sub_code_stream(region=nvimgcodec.Region(top, left, top + height, left + width))
        )
    return _best_rate(crops, lambda: nvimgcodec.Decoder().decode, threads=(1, 2, 4))


def decode_jpeg_rate(folder):
    """Whole images, since it takes no window. It refuses four-colour files, which are left out."""
    import io

    import torch
    from PIL import Image
    from torchvision.io import ImageReadMode, decode_jpeg

    need_gpu()
    files = [
        torch.from_numpy(np.frombuffer(file, np.uint8).copy())
        for file in _files(folder)
        if (image := Image.open(io.BytesIO(file))).format == "JPEG" and image.mode != "CMYK"
    ]
    return _best_rate(
        files, lambda: lambda batch: decode_jpeg(batch, ImageReadMode.RGB, DEVICE), threads=(1,)
    )


def _files(folder):
    return [path.read_bytes() for path in sorted(Path(folder).rglob("*.jpg"))]


def _best_rate(items, new_decoder, threads):
    """The decoder gets the batch size and the number of calling threads that suit it best."""
    import torch

    def rate(size, workers):
        batches = [items[start : start + size] for start in range(0, len(items), size)]
        decoders = [new_decoder() for _ in range(workers)]

        def share(worker):
            decode, mine = decoders[worker], batches[worker::workers]
            decoded = sum(image is not None for batch in mine for image in decode(batch))
            torch.cuda.synchronize()
            return decoded

        with ThreadPoolExecutor(workers) as pool:
            return steady_rate(lambda: sum(pool.map(share, range(workers))))

    return max(rate(size, workers) for size in (BATCH, 4 * BATCH) for workers in threads)
