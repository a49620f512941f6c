"""Feedline feeds training loops. Names load on first use, so importing the package costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feedline import catalog as catalog
    from feedline import partition as partition
    from feedline import presets as presets
    from feedline import read as read
    from feedline import text as text
    from feedline import transforms as transforms
    from feedline.catalog.loading import load as load
    from feedline.columns.boxes import Boxes as Boxes
    from feedline.columns.images import Images as Images
    from feedline.columns.instances import InstanceMasks as InstanceMasks
    from feedline.columns.keypoints import Keypoints as Keypoints
    from feedline.columns.masks import Masks as Masks
    from feedline.data.concat import concat as concat
    from feedline.data.dataset import Dataset as Dataset
    from feedline.data.dataset import from_arrays as from_arrays
    from feedline.data.indexable import from_source as from_source
    from feedline.errors import DataError as DataError
    from feedline.federated.rounds import Rounds as Rounds
    from feedline.loader.loader import Loader as Loader
    from feedline.order.batching import Buckets as Buckets
    from feedline.order.batching import ByLength as ByLength
    from feedline.order.batching import Poisson as Poisson
    from feedline.order.mixture import Mix as Mix
    from feedline.order.samplers import Repeated as Repeated
    from feedline.order.samplers import Weighted as Weighted
    from feedline.partition.clients import Clients as Clients
    from feedline.read.frames import from_table as from_table

__version__ = "0.2.0"

_MODULES = ("catalog", "partition", "presets", "read", "text", "transforms")
_HOMES = {
    "Boxes": "columns.boxes",
    "Buckets": "order.batching",
    "ByLength": "order.batching",
    "Clients": "partition.clients",
    "DataError": "errors",
    "Dataset": "data.dataset",
    "Images": "columns.images",
    "InstanceMasks": "columns.instances",
    "Keypoints": "columns.keypoints",
    "Loader": "loader.loader",
    "Masks": "columns.masks",
    "Mix": "order.mixture",
    "Poisson": "order.batching",
    "Repeated": "order.samplers",
    "Rounds": "federated.rounds",
    "Weighted": "order.samplers",
    "concat": "data.concat",
    "from_arrays": "data.dataset",
    "from_source": "data.indexable",
    "from_table": "read.frames",
    "load": "catalog.loading",
}
__all__ = [*_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"feedline.{name}")
    if name in _HOMES:
        globals()[name] = getattr(import_module(f"feedline.{_HOMES[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module 'feedline' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
