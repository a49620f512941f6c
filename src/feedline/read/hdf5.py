"""HDF5: flat, or one group a client as `examples/<client>/<field>`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from feedline.aliases import PathLike
from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn
from feedline.columns.parsed import Parsed, Writer, parsed
from feedline.columns.scattered import ScatteredColumn, row_at_every_byte
from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.read.common import dataset_of, existing_file
from feedline.read.fields import channels_last, stored_columns
from feedline.read.origin import by_reference


@by_reference("path")
def hdf5(path: PathLike, group: str = "/", *, columns: Mapping[str, str] | None = None) -> Dataset:
    """The arrays in `group`, or those of every client in its `examples`, with their ids as `client`.

    `pixels` becomes `image`. `columns` picks fields and names them, as in `{"image": "x", "label": "y"}`.
    Contiguous arrays are mapped where they lie; the others are decoded once, into the cache folder.
    """
    source = existing_file(path, "an HDF5 file")
    chosen = None if columns is None else dict(columns)

    def parse(writer: Writer) -> None:
        from feedline.read.hdf5_scan import scan

        scan(source, group, chosen, writer)

    found = parsed("hdf5", [source], parse, group, chosen)
    stored = stored_columns(found)
    opened = {
        name: stored[name] if name in stored else _mapped(source, found, name)
        for name in found.facts["order"]
    }
    try:
        return dataset_of(path, opened | stored)
    except DataError as error:
        raise DataError(f"{error} Fields can be renamed with columns={{'name': 'field'}}.") from None


def _mapped(path: Path, found: Parsed, name: str) -> Column:
    dtype, shape = found.facts["mapped"][name]
    addresses, counts = np.array(found.arrays[f"{name}\0blocks"]).T
    everywhere = row_at_every_byte(np.memmap(path, mode="r"), np.dtype(dtype), tuple(shape))
    row_bytes = everywhere[:1].nbytes
    if (addresses + (counts - 1) * row_bytes).max() >= len(everywhere):
        raise DataError(f"{path} is truncated: the data of {name!r} runs past its end. Copy it again.")
    if name == "image":
        everywhere = channels_last(everywhere)
    if len(addresses) == 1:
        return DenseColumn(everywhere[addresses[0] :: row_bytes][: counts[0]])
    return ScatteredColumn(everywhere, addresses, counts)
