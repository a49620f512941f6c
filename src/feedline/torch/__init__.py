"""A drop-in for PyTorch's DataLoader: `from feedline.torch import DataLoader`."""

from feedline.torch.loader import DataLoader, FallbackWarning, take_over

__all__ = ["DataLoader", "FallbackWarning", "take_over"]
