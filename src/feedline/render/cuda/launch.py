"""A launch: all that the GPU needs to render a run of samples, packed on the host and ready to launch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from feedline.aliases import Array
from feedline.codecs.pixels import ADDRESS, FIELDS, HEIGHT, TOP, Pixels
from feedline.columns.encoded import OpenFiles
from feedline.frameworks.devices import Device
from feedline.frameworks.parcels import Parcel
from feedline.render.cuda.decoding import Jpegs
from feedline.render.cuda.passes import Images, Passes, planar
from feedline.render.cuda.store import DeviceStore
from feedline.render.targets import Target
from feedline.transforms.plans import Plan, Stage


class Launch:
    """Provide the fresh images, `seal` it with the plans, fill in `places`, and `launch` it.

    Images that the device does not have yet are called fresh. They go into one block: first those that the
    CPU renders into pinned memory, and then those that the GPU decodes.
    """

    places: list[Array]
    """For each plan, the offset of each result in the output, or -1 to pass it over."""

    def __init__(self, device: Device, sources: Pixels, missing: Array, origins: Array) -> None:
        """`sources` has the images that are on the device. The samples `missing` show the fresh `origins`."""
        self._device, self._parcel = device, Parcel()
        self._sources, self._missing, self._origins = sources, missing, origins
        self._fresh = np.zeros((origins.max(initial=-1) + 1, FIELDS), np.int64)
        self._staged: torch.Tensor | None = None
        self._jpegs: Jpegs | None = None
        self._store: DeviceStore | None = None
        self._kept: Array | None = None

    def decode(self, files: OpenFiles, windows: Array) -> Array:
        """Leave to the GPU those fresh images that it can decode. Returns the others."""
        jpegs = Jpegs(files, windows, self._parcel)
        self._jpegs = jpegs if jpegs.size else None
        return np.delete(np.arange(len(windows)), jpegs.places)

    def stage(self, stage: Stage, which: Any = slice(None), corners: Any = 0) -> Target:
        """Where the CPU is to render `stage` for some fresh images. `corners` places the results."""
        planes, size = planar(stage.sizes, stage.channels, stage.dtype)
        planes.table[:, TOP:HEIGHT] = corners
        self._fresh[which], self._staged = planes.table, self._device.host_bytes(size)
        return Target(planes.table[:, ADDRESS] + self._staged.data_ptr(), stage.dtype.name, interleaved=False)

    def use(self, store: DeviceStore, kept: Array | None) -> None:
        """Keep `store` alive, and offer it the fresh images, which are whole, as the rows `kept`."""
        self._store, self._kept = store, kept

    def seal(self, plans: Sequence[Plan], dtype: str, interleaved: bool) -> None:
        if self._jpegs is not None:
            self._fresh[self._jpegs.places] = self._jpegs.table
            self._fresh[self._jpegs.places, ADDRESS] += self._staged_size()
        self._table = self._parcel.add(self._sources.table)
        self._passes = [Passes(plan, self._sources, dtype, interleaved, self._parcel) for plan in plans]
        self._parcel.seal(self._device)
        self.places = [passes.places.array(self._parcel.memory) for passes in self._passes]

    def launch(self, output: torch.Tensor) -> None:
        """Queue the uploads and kernels. If it fails, it may be called again."""
        device, block, fresh = self._device, None, self._fresh.copy()
        if len(fresh):
            room = 0 if self._jpegs is None else self._jpegs.size
            block = device.empty(room) if self._staged is None else device.upload(self._staged, room)
            fresh[:, ADDRESS] += block.data_ptr()
            self._table.array(self._parcel.memory)[self._missing] = fresh[self._origins]
        parcel = device.upload(self._parcel.host)
        if block is not None and self._jpegs is not None:
            self._jpegs.launch(device, parcel, block[self._staged_size() :])
        for passes in self._passes:
            passes.launch(device, parcel, Images(self._table.tensor(parcel), 0, block), output)
        if block is not None and self._store is not None and self._kept is not None:
            self._store.offer(self._kept, fresh, block)

    def _staged_size(self) -> int:
        return 0 if self._staged is None else len(self._staged)
