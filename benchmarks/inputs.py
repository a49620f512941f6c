"""The files that benchmarks read. They are made on first use and kept in build/benchmarks."""

import functools
import hashlib
import io
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

IMAGES_VARIABLE = "FEEDLINE_BENCH_IMAGES"
KEPT = Path(__file__).parents[1] / "build" / "benchmarks"
PHOTOGRAPHS, CLASSES = 4000, 100
# Width and height, weighted roughly as in ImageNet's training set.
_SIZES = [(500, 375)] * 8 + [(500, 333)] * 4 + [(375, 500)] * 2 + [(333, 500), (400, 300), (250, 188)]
_SIZES += [(500, 400), (500, 500), (800, 600)]
_BITS_A_PIXEL = 4.6


def kept(name, make):
    """The path build/benchmarks/NAME, which `make(path)` writes if it is not there yet."""
    target = KEPT / name
    if not target.exists():
        KEPT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=KEPT) as scratch:
            make(Path(scratch, name))
            Path(scratch, name).rename(target)
    return target


def photograph_like(width, height, seed, grain=14.0):
    """An HWC image with detail at every scale, mostly in brightness, as a photograph has."""
    from PIL import Image

    random = np.random.default_rng(seed)
    pixels = 120 + grain * random.standard_normal((height, width, 1), np.float32) * np.ones(3, np.float32)
    for step in (2, 4, 8, 32, 128):
        shape = (height // step + 2, width // step + 2)
        coarse = 128 + random.normal(0, 20, (*shape, 1)) + random.normal(0, 9, (*shape, 3))
        layer = Image.fromarray(coarse.clip(0, 255).astype(np.uint8)).resize((width, height), Image.BICUBIC)
        pixels += np.asarray(layer, np.float32) - 128
    return pixels.clip(0, 255).astype(np.uint8)


def _generated_jpeg(seed):
    """A JPEG at ImageNet's bit rate. As there, most keep their colour at full resolution."""
    from PIL import Image

    width, height = _SIZES[seed % len(_SIZES)]
    image = Image.fromarray(photograph_like(width, height, seed, grain=4.0))
    for quality in range(80, 100):
        file = io.BytesIO()
        image.save(file, "JPEG", quality=quality, subsampling="4:2:0" if seed % 7 == 0 else "4:4:4")
        if file.tell() * 8 >= 0.96 * _BITS_A_PIXEL * width * height:
            break
    return file.getvalue()


@functools.cache
def _real_photographs():
    folder = os.environ.get(IMAGES_VARIABLE)
    if not folder and "FEEDLINE_TEST_DATA" in os.environ:
        folder = Path(os.environ["FEEDLINE_TEST_DATA"], "imagenet")
    if not folder:
        return []
    files = sorted(path for path in Path(folder).rglob("[!.]*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        sys.exit(f"There are no JPEG files in or under {folder}.")
    return files[:: -(-len(files) // PHOTOGRAPHS)]


def describe_photographs():
    if files := _real_photographs():
        kilobytes = np.mean([file.stat().st_size for file in files]) / 1000
        return f"{len(files):,} real JPEGs (mean {kilobytes:.0f} KB), copied up to {PHOTOGRAPHS:,} files"
    return "generated, with ImageNet's sizes and bit rate (--images FOLDER uses real ones)"


def photographs(number=PHOTOGRAPHS):
    """Class folders of JPEG files, named after their content: derived files may be named after it."""
    real = _real_photographs()
    identity = repr([(file.name, file.stat().st_size) for file in real]).encode()
    source = hashlib.sha256(identity).hexdigest()[:8] if real else "generated"
    generate = functools.cache(_generated_jpeg)

    def make(root):
        for row in range(number):
            file = root / f"class{row * CLASSES // number:03}" / f"{row:05}.jpg"
            file.parent.mkdir(parents=True, exist_ok=True)
            # Copies, not links: a cache must not be able to tell that two files are the same.
            if real:
                shutil.copyfile(real[row % len(real)], file)
            else:
                file.write_bytes(generate(row % 100))

    return kept(f"photographs-{source}-{number}", make)


def few_photographs():
    """Other files of the same kind, to rehearse on."""
    return photographs(256)


def cifar_folder():
    """Random images in the files of CIFAR-10's binary version."""

    def make(root):
        root.mkdir()
        random = np.random.default_rng(0)
        for name in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
            records = random.integers(256, size=(10_000, 3073), dtype=np.uint8)
            records[:, 0] %= 10
            records.tofile(root / f"{name}.bin")
        (root / "batches.meta.txt").write_text("".join(f"class{label}\n" for label in range(10)))

    return kept("cifar-10-batches-bin", make)


def sites_file():
    """HDF5 with four sites of 512 images, each 256x256x3 bytes, stored contiguously."""

    def make(path):
        import h5py

        random = np.random.default_rng(0)
        with h5py.File(path, "w") as file:
            for site in range(4):
                file[f"examples/site{site}/pixels"] = random.integers(
                    256, size=(512, 256, 256, 3), dtype=np.uint8
                )
                file[f"examples/site{site}/label"] = random.integers(2, size=512)

    return kept("sites.h5", make)
