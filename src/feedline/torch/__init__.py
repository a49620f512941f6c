"""A drop-in for PyTorch's DataLoader: `feedline run`, `install()`, or `from feedline.torch import DataLoader`."""

import os
from importlib.util import find_spec

if find_spec("torch") is None:
    raise ImportError("feedline.torch needs PyTorch: pip install 'feedline[torch]'")

from feedline.torch.installing import install
from feedline.torch.loader import DataLoader, FallbackWarning, take_over
from feedline.torch.settings import configure

__all__ = ["DataLoader", "FallbackWarning", "configure", "install", "take_over"]

if "FEEDLINE_RUN" in os.environ:  # Set by `feedline run`, with the settings.
    import json

    configure(**json.loads(os.environ["FEEDLINE_RUN"]))
    install()
