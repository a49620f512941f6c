"""HDF5: flat, or one group a client as `examples/<client>/<field>`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from feedline.aliases import PathLike
from feedline.columns.column import Column
from feedline.columns.dense import DenseColumn
from feedline.columns.encoded import EncodedImages
from feedline.columns.parsed import Parsed, Writer, parsed
from feedline.columns.scattered import ScatteredColumn, row_at_every_byte
from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.read.common import dataset_of, existing_file
from feedline.read.embedded import EmbeddedFiles, starts_image
from feedline.read.fields import channels_last, stored_columns, with_main_picture
from feedline.read.origin import by_reference

_VERSION = 2


@by_reference("path")
def hdf5(
    path: PathLike, group: str = "/", *, columns: Mapping[str, str] | None = None, truncated: bool = False
) -> Dataset:
    """Read the arrays of an HDF5 file, flat or as `examples/<client>/<field>`.

    Contiguous arrays are mapped where they lie; the others are decoded once, into the cache folder.

    The arrays are of one length, and single values beside them are ignored. (N, C, H, W) images are shown as
    (N, H, W, C), image files held as bytes are decoded, strings must be UTF-8, and variable-length numbers
    are ragged. Chunked, compressed, linked and virtual arrays may be larger than memory. Many clients open
    fastest as contiguous numbers in h5py's default file version.

    Clients whose fields differ in dtype or shape are refused, since uint8 and float pixels are on different
    scales. So are compound dtypes, raw external files, more than 200 fields, and expansion past 1 GiB plus
    2,000 times the file's size. For a third-party filter, import its plug-in (such as `hdf5plugin`) first.
    The HDF5 library runs in your process, so a fault of its own is not contained.

    Parameters
    ----------
    path : path or address
        The file.
    group : str, default "/"
        The group that holds the arrays, or `examples`.
    columns : dict, optional
        Picks fields and names them, as in `{"image": "x", "label": "y"}`. By default all are read, with
        `pixels` or `images` as `image`, and `labels` as `label`.
    truncated : bool, default False
        Accept image files that end early, where the rows are such files.
    storage_options : dict, optional
        For fsspec, if `path` is an address.

    Returns
    -------
    Dataset
        A column for each field and, if there are clients, their ids as `client`.

    Examples
    --------
    >>> import h5py
    >>> with h5py.File("digits.h5", "w") as file:
    ...     file["pixels"], file["labels"] = np.zeros((3, 8, 8), np.uint8), [0, 1, 1]
    >>> fl.read.hdf5("digits.h5")
    Dataset(3 rows; image: uint8 8x8; label: int64)
    """
    source = existing_file(path, "an HDF5 file")
    chosen = None if columns is None else dict(columns)

    def parse(writer: Writer) -> None:
        from feedline.read.hdf5_scan import scan

        scan(source, group, chosen, writer)

    found = parsed("hdf5", [source], parse, _VERSION, group, chosen)
    stored = stored_columns(found, source, truncated)
    opened = {
        name: stored[name] if name in stored else _mapped(source, found, name)
        for name in found.facts["order"]
    }
    opened |= stored
    for name, column in opened.items():
        if _holds_padded_files(column):
            opened[name] = EncodedImages(EmbeddedFiles(column, str(source), name), truncated)
    try:
        return dataset_of(path, with_main_picture(opened) if columns is None else opened)
    except DataError as error:
        raise DataError(f"{error} Fields can be renamed with columns={{'name': 'field'}}.") from None


def _holds_padded_files(column: Column) -> bool:
    is_bytes = (
        not column.decoded and not column.ragged and column.dtype == np.uint8 and len(column.shape) == 1
    )
    return is_bytes and starts_image(column.item(0)[:16].tobytes())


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
