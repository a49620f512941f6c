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
    """`image` alone, from every image in or under `root`. The options are those of `image_folder`."""
    folder = as_folder(root)
    if not (paths := b"".join(list_images(folder).values())):
        raise DataError(f"{root} holds no images")
    return Dataset({"image": EncodedImages(files_in(folder, paths), truncated, as_stored)})
