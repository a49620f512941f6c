"""Compiles for an H100 the kernels that loaders launch, with the arguments that they pass. No GPU is needed.

Prints a JSON line for each specialisation. With --all, the stage kernel gets every combination of its settings,
which takes minutes; otherwise every value of each setting, with and without resizing.
"""

import itertools
import json
import os
import sys
import tempfile
from pathlib import Path

os.environ.update(TRITON_INTERPRET="0", CUDA_VISIBLE_DEVICES="")

import triton
from triton.backends.compiler import GPUTarget

import feedline as fl
from feedline import transforms as T
from feedline.engine.cuda import checking, choice
from tests.support.formats import write_folder
from tests.support.images import noise
from tests.support.pictures import encoded, picture

TYPES = [
    *itertools.product(["uint8", "float32"], ["float32", "float16", "bfloat16"]),
    ("uint8", "uint8"),
]
SETTINGS = TYPES, [3, 1, 4, 2], ["constant", "edge", "reflect", "symmetric"], ["chw", "hwc"]


class H100:
    """All that Triton asks of a driver before it calls `triton.compile`."""

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


def compile_only(kernel, grid):
    def launch(*arguments, **settings):
        compiled = kernel.warmup(*arguments, grid=grid, **settings)
        if compiled.hash not in seen:
            seen.add(compiled.hash)
            types = {name: kind for name, kind in compiled.src.signature.items() if kind != "constexpr"}
            print(json.dumps({"name": compiled.name, "bytes": len(compiled.asm["cubin"]), "types": types}))

    return launch


def load(dataset, chain, **options):
    with fl.Loader(dataset, 2, transform=chain, framework="torch", device="cuda", **options) as loader:
        list(loader)


def images(source, channels):
    pixels = noise(2, 8, 8, channels)
    return fl.from_arrays(image=pixels if source == "uint8" else (pixels / 255).astype(source))


def main():
    triton.runtime.driver.set_active(H100())
    triton.runtime.JITFunction.__getitem__ = compile_only
    choice._is_interpreting = lambda: True
    checking._compare = lambda *arguments: None  # Nothing is launched, so there are no pixels to compare.
    each_value = itertools.islice(zip(*map(itertools.cycle, SETTINGS), strict=True), len(TYPES))
    for (source, dtype), channels, mode, layout in (
        itertools.product(*SETTINGS) if "--all" in sys.argv else each_value
    ):
        for resize in ([], [T.Resize(5)]):
            chain = [T.Pad(2, padding_mode=mode), *resize]
            load(images(source, channels), chain, dtype=dtype, layout=layout)
    for source, channels in itertools.product(["uint8", "float32"], [1, 3]):
        load(images(source, channels), [T.ColorJitter(0.4, 0.4, 0.4, 0.1), T.RandomGrayscale(1)])
    with tempfile.TemporaryDirectory() as root:
        write_folder(Path(root), {"a/0.jpg": encoded(picture(90, 90), quality=95)})
        load(fl.read.image_folder(root), [], decode="gpu")


if __name__ == "__main__":
    seen = set()
    main()
