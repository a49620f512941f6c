"""A drop-in for PyTorch's DataLoader: `from feedline.torch import DataLoader`."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ImportError("feedline.torch needs PyTorch: pip install 'feedline[torch]'")

from feedline.torch.loader import DataLoader, FallbackWarning, take_over

__all__ = ["DataLoader", "FallbackWarning", "take_over"]
