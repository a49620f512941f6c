"""A folder of images that has no classes."""

from feedline.aliases import PathLike
from feedline.columns.encoded import EncodedImages
from feedline.columns.objects import as_folder, files_in
from feedline.data.dataset import Dataset
from feedline.errors import DataError
from feedline.io.listing import list_images
from feedline.read.origin import by_reference


@by_reference("root", in_place=["root"])
def unlabelled(root: PathLike, *, truncated: bool = False, as_stored: bool = False) -> Dataset:
    """Read every image in or under a folder, without labels.

    Parameters
    ----------
    root : path or address
        The folder.
    truncated : bool, default False
        Accept image files that end early.
    as_stored : bool, default False
        Ignore EXIF orientation and drop alpha, as torchvision does.
    storage_options : dict, optional
        For fsspec, if `root` is an address.

    Returns
    -------
    Dataset
        `image` alone.

    Examples
    --------
    >>> from PIL import Image
    >>> Image.new("RGB", (6, 4)).save("a.png")
    >>> fl.read.unlabelled(".")[0].image.shape
    (4, 6, 3)
    """
    folder = as_folder(root)
    if not (paths := b"".join(list_images(folder).values())):
        raise DataError(f"{root} holds no images")
    return Dataset({"image": EncodedImages(files_in(folder, paths), truncated, as_stored)})
