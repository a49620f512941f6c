"""Putting the drop-in in the place of PyTorch's DataLoader, for a whole process."""

import sys
from types import ModuleType

from torch.utils.data import DataLoader as PyTorchsLoader

from feedline.torch.loader import DataLoader


def install() -> None:
    """Make `torch.utils.data.DataLoader` the drop-in, for the rest of this process.

    Modules that have already imported the name `DataLoader` get the drop-in too, and so do existing
    subclasses. The loaders that Accelerate, Opacus, timm and Hugging Face's Trainer build are therefore
    fast whatever the order of the imports. Calling it again does no harm.

    Examples
    --------
    >>> import feedline.torch
    >>> feedline.torch.install()  # doctest: +SKIP
    """
    DataLoader._is_installed = True
    DataLoader._abc_caches_clear()  # type: ignore[attr-defined]
    for subclass in PyTorchsLoader.__subclasses__():
        if DataLoader not in subclass.__mro__:
            subclass.__bases__ = tuple(
                DataLoader if base is PyTorchsLoader else base for base in subclass.__bases__
            )
    for module in list(sys.modules.values()):
        # Through its dict, since asking a lazy module for an attribute makes it import things.
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")
            if names.get("DataLoader") is PyTorchsLoader:
                names["DataLoader"] = DataLoader
