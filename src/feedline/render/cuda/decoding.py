"""The JPEG files that the GPU can take, from their bytes on the host to the pixels of their windows there."""

import numpy as np
import torch

from feedline.aliases import Array
from feedline.codecs import geometry, pixels
from feedline.codecs.jpeg import header as jpeg_header
from feedline.columns.encoded import OpenFiles
from feedline.frameworks.devices import Device
from feedline.frameworks.parcels import Parcel
from feedline.render.cuda import jpeg
from feedline.render.cuda.jit import block_of, launch, tiling
from feedline.render.cuda.lanes import OFFSET, find_lanes, image_records
from feedline.render.cuda.passes import planar

# A warp of lanes is a program of its own, so that none waits for another's longest lane.
_LANES, _DCT_BLOCKS, _PIXELS = 32, 16, 512


class Jpegs:
    """The GPU takes every file with one sound baseline scan."""

    def __init__(self, files: OpenFiles, windows: Array, parcel: Parcel) -> None:
        """`windows` lie inside the pictures as shown. The parcel must be sealed before this thread goes on."""
        headers = files.decoder.headers
        self.places = places = np.flatnonzero(headers[:, jpeg_header.KIND] == jpeg_header.BASELINE)
        """Which of the files are taken."""
        self.size = 0
        """The bytes of their pixels."""
        self.table = np.zeros((0, pixels.FIELDS), np.int64)
        """Their Pixels table, with addresses from 0."""
        if not len(places):
            return
        headers = headers[places]
        stored, turns = (
            headers[:, jpeg_header.HEIGHT : jpeg_header.WIDTH + 1],
            files.decoder.orientations[places],
        )
        windows = geometry.stored_windows(windows[places], stored, turns)
        images = image_records(headers, windows)
        lanes, words, tables, quantisers, is_sound, self._blocks = find_lanes(
            files.decoder.files.data, images
        )

        planes, size = planar(windows[:, 2:], 3, files.dtype)
        table = planes.table
        images[:, OFFSET], table[:, pixels.TOP : pixels.HEIGHT] = table[:, pixels.ADDRESS], windows[:, :2]
        table[headers[:, jpeg_header.COMPONENTS] == 1, pixels.CHANNEL_STRIDE] = 0
        table[:, pixels.ADDRESS] += 1  # An address of 0 would stand for an unreadable image.
        table = geometry.shown_table(table, stored, turns)
        table[:, pixels.ADDRESS] -= 1
        self.places, self.table = places[is_sound], table[is_sound]
        if len(self.places):
            arrays = [lanes, images, words.view(np.int32), tables, quantisers, jpeg.COSINES]
            self._arrays, self._sizes, self.size = [parcel.add(each) for each in arrays], windows[:, 2:], size

    def launch(self, device: Device, parcel: torch.Tensor, out: torch.Tensor) -> None:
        lanes, images, words, tables, quantisers, cosines = (view.tensor(parcel) for view in self._arrays)
        coefficients = device.empty(128 * self._blocks).view(torch.int16).zero_()
        samples = device.empty(64 * self._blocks)

        block = block_of(_LANES, len(lanes))
        arguments = lanes, images, words, tables, quantisers, coefficients, len(lanes), len(words)
        launch(jpeg.read_coefficients, (-(-len(lanes) // block),), *arguments, BLOCK=block, num_warps=1)
        block = block_of(_DCT_BLOCKS, self._blocks)
        arguments = coefficients, cosines, samples, self._blocks  # type: ignore[assignment]
        launch(jpeg.inverse_dct, (-(-self._blocks // block),), *arguments, BLOCK=block)
        grid, block = tiling(self._sizes, _PIXELS)
        launch(jpeg.write_pixels, grid, images, samples, out, BLOCK=block)
