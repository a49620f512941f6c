"""The other loaders. Each has a function `rate(workload, path=None)` that returns samples a second."""

from benchmarks.peers import dali, ffcv, mindspore, paddle, pytorch, spdl, tfdata
from benchmarks.rows import Measure

_LOADERS = {
    "batched-torch": (pytorch.batched_rate, ["torch"]),
    "per-client-torch": (pytorch.per_client_rate, ["torch", "torchvision", "h5py"]),
    "torchvision": (pytorch.rate, ["torch", "torchvision"]),
    "dali": (dali.rate, ["nvidia.dali"]),
    "ffcv": (ffcv.rate, ["ffcv", "torch", "torchvision"]),
    "ffcv-raw": (ffcv.raw_rate, ["ffcv", "torch", "torchvision"]),
    "mindspore": (mindspore.rate, ["mindspore"]),
    "paddle": (paddle.rate, ["paddle"]),
    "spdl": (spdl.rate, ["spdl", "torch"]),
    "tfdata": (tfdata.rate, ["tensorflow"]),
}
# For each workload: the peers that can win it, then those known to be well behind.
_FIELDS = {
    "cifar": ("batched-torch", "ffcv dali tfdata torchvision"),
    "mnist": ("batched-torch", "dali tfdata torchvision"),
    "cifar224": ("ffcv", "dali batched-torch torchvision paddle"),
    "imagenet": ("tfdata mindspore spdl", "dali ffcv torchvision"),
    "imagenet-plain": ("ffcv tfdata spdl", "dali mindspore torchvision"),
    "imagenet-eval": ("ffcv tfdata spdl", "mindspore dali torchvision"),
    "rounds": ("per-client-torch", ""),
    "sites": ("per-client-torch", ""),
}


def peer(name, *arguments, slow=False):
    function, needs = _LOADERS[name]
    return Measure(function, arguments, name=name, needs=needs, slow=slow)


def peers_for(workload, *path):
    """Every peer that does `workload`, on the folder or file that the function `path` makes."""
    fast, slow = map(str.split, _FIELDS[workload])
    return [peer(name, workload, *path, slow=name in slow) for name in fast + slow]
