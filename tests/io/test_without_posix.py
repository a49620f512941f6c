"""Windows has no fork, pread or fcntl. With those taken away, every module imports and every format loads."""

import subprocess
import sys

import numpy as np

from tests.support.formats import write_idx
from tests.support.shards import png, samples, write_parquet, write_tar

_SCRIPT = """
import importlib, os, pkgutil, sys
# These libraries have code of their own for Windows, which they choose by the platform's name.
import asyncio, concurrent.futures.process, filelock, multiprocessing.util, numba, platformdirs, psutil
import PIL.Image, pyarrow.parquet, typer, uuid
import mmap, signal

for module, names in {
    os: "register_at_fork fork pread preadv pwrite posix_fadvise posix_fallocate sched_getaffinity getuid geteuid "
    "uname statvfs_result sysconf nice getpgid killpg setsid O_NONBLOCK O_CLOEXEC O_NOFOLLOW O_DIRECTORY",
    signal: "SIGBUS SIGKILL SIGALRM SIGHUP SIGPIPE SIGUSR1 setitimer pthread_sigmask",
    mmap: "MAP_PRIVATE MAP_SHARED MAP_ANONYMOUS MADV_DONTNEED MADV_WILLNEED MADV_HUGEPAGE PROT_READ",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
os.environ["USERNAME"] = "someone"
def refuse(*arguments): raise NotImplementedError
filelock.FileLock.acquire = refuse

import feedline as fl
for found in pkgutil.walk_packages(fl.__path__, "feedline.", onerror=lambda name: None):
    if not found.name.startswith(("feedline.torch", "feedline.frameworks", "feedline.__")) and "cuda" not in found.name:
        importlib.import_module(found.name)

from feedline.io.cache import paged
assert paged.write("0" * 32, b"abc") and paged.read("0" * 32, 3, 1, 3) == b"bc"
for dataset in [
    fl.read.webdataset("a.tar"), fl.read.webdataset("a.tgz"), fl.read.parquet("a.parquet"),
    fl.read.image_folder("photos"), fl.read.idx("images.gz"),
]:
    print(sum(len(batch.image) for batch in fl.Loader(dataset, 4, transform=[fl.transforms.CenterCrop(8)])))
"""


def test_importing_and_loading(tmp_path):
    write_tar(tmp_path / "a.tar", samples(range(6)))
    write_tar(tmp_path / "a.tgz", samples(range(6)), "w:gz")
    write_parquet(tmp_path / "a.parquet", range(6))
    write_idx(tmp_path / "images.gz", np.zeros((6, 8, 8), np.uint8))
    (tmp_path / "photos" / "class").mkdir(parents=True)
    for number in range(6):
        (tmp_path / "photos" / "class" / f"{number}.png").write_bytes(png(number))
    job = subprocess.run([sys.executable, "-c", _SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert job.stdout.split() == ["6"] * 5, job.stderr
