"""Images and their masks, in files that are matched by name."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from feedline.aliases import PathLike
from feedline.columns.encoded import EncodedImages
from feedline.columns.masks import Masks
from feedline.columns.objects import as_folder, files_in
from feedline.data.dataset import Dataset
from feedline.errors import DataError, one_of
from feedline.io.address import Address
from feedline.io.find import files_under
from feedline.read.annotations import by_stem, images_under, some_of
from feedline.read.common import existing
from feedline.read.origin import by_reference

_WILDCARD = re.compile(r"(\{\}|\*+)")


class _Files(NamedTuple):
    folder: Path | Address
    by_name: dict[str, str]
    """Paths from the folder, by the name that matches them with the other side's."""


@by_reference("images", "masks", in_place=["images", "masks"])
def pairs(
    images: PathLike,
    masks: PathLike,
    *,
    colors: Mapping[tuple[int, int, int], int] | None = None,
    missing: Literal["raise", "drop"] = "raise",
    truncated: bool = False,
) -> Dataset:
    """Read images and their segmentation masks, matched by name.

    Parameters
    ----------
    images, masks : path or address
        Each is a folder, whose files match by their paths without the suffix; or a pattern such as
        ``"masks/{}_mask.gif"``, whose files match by what stands for ``{}``. An ending that all of a folder's
        names share, such as ``_mask``, is found without a pattern.
    colors : dict, optional
        For colour-coded masks, the class id of each (red, green, blue).
    missing : {"raise", "drop"}
        What to do about an image that has no mask, or a mask that has no image.
    truncated : bool
        Whether to accept files that end early.

    Returns
    -------
    Dataset
        `image` and `mask`, in the order of their names. A mask holds its ids exactly as stored.

    Examples
    --------
    >>> from PIL import Image
    >>> Image.new("RGB", (3, 1)).save("a.jpg")
    >>> Image.new("L", (3, 1), 7).save("a_mask.png")
    >>> fl.read.pairs("{}.jpg", "{}_mask.png")[0].mask.tolist()
    [[7, 7, 7]]
    """
    one_of("missing", missing, ("raise", "drop"))
    labelled = _named_by(as_folder(masks), None)
    pictures = _named_by(as_folder(images), labelled)
    if not pictures.by_name.keys() & labelled.by_name.keys():
        pictures, labelled = _matched_by_ending(pictures, labelled)
    names = sorted(pictures.by_name.keys() & labelled.by_name.keys())
    for own, other, kinds in [(pictures, masks, ("images", "mask")), (labelled, images, ("masks", "image"))]:
        lonely = [own.by_name[name] for name in sorted(own.by_name.keys() - names)]
        if lonely and (missing == "raise" or not names):
            raise DataError(
                f"{len(lonely):,} of the {len(own.by_name):,} {kinds[0]} in {own.folder} have no {kinds[1]} in "
                f'{other}: {some_of(lonely)}. If the names differ, give a pattern such as "masks/{{}}_mask.png"; '
                'to leave these out, pass missing="drop"'
            )
    image_files, mask_files = (
        files_in(side.folder, [side.by_name[name] for name in names]) for side in (pictures, labelled)
    )
    return Dataset(
        {
            "image": EncodedImages(image_files, truncated),
            "mask": Masks(mask_files, colors=colors, truncated=truncated),
        }
    )


def _named_by(place: Path | Address, taken: _Files | None) -> _Files:
    """The files of a folder or a pattern, but for any that are `taken` already."""
    text = place.url if isinstance(place, Address) else place.as_posix()
    wildcard = None if isinstance(place, Path) and place.exists() else _WILDCARD.search(text)
    top = text[: wildcard.start()].rpartition("/")[0] if wildcard else text
    folder = place.sibling(top) if isinstance(place, Address) else existing(top or "/")
    if isinstance(folder, Path) and not folder.is_dir():
        raise DataError(f'{place} is a file: give a folder, or a pattern such as "masks/{{}}_mask.png"')
    paths = _arrays_under(folder) if text.endswith(".npy") else images_under(folder) or _arrays_under(folder)
    if taken is not None:
        theirs = {f"{taken.folder}/{path}" for path in taken.by_name.values()}
        paths = [path for path in paths if f"{folder}/{path}" not in theirs]
    found = _matching(text[len(top) + 1 :], paths) if wildcard else by_stem(folder, paths)
    if not found:
        raise DataError(f"{place} {'matches' if wildcard else 'holds'} no images")
    return _Files(folder, found)


def _arrays_under(folder: Path | Address) -> list[str]:
    return [path for path in files_under(folder) if path.endswith(".npy")]


def _matching(pattern: str, paths: list[str]) -> dict[str, str]:
    """`{}` stands for the name, wherever it occurs, and `*` for anything. Without `{}`, the stars make the name."""
    pieces, named = _WILDCARD.split(pattern), False
    for place, piece in enumerate(pieces):
        if piece == "{}":
            pieces[place], named = r"\1" if named else "(.+)", True
        elif place % 2:
            anything = ".*" if len(piece) > 1 else "[^/]*"
            pieces[place] = anything if "{}" in pattern else f"({anything})"
        else:
            pieces[place] = re.escape(piece)
    found: dict[str, str] = {}
    for match in filter(None, map(re.compile("".join(pieces), re.IGNORECASE).fullmatch, paths)):
        if (other := found.setdefault("/".join(match.groups()), match[0])) != match[0]:
            raise DataError(
                f"{pattern} gives {other} and {match[0]} the same name, so they cannot be told apart"
            )
    return found


def _matched_by_ending(pictures: _Files, labelled: _Files) -> tuple[_Files, _Files]:
    """Both sides, without whichever of their common endings must go for the names to match."""
    for own in [pictures, *_shortened(pictures)]:
        for other in [labelled, *_shortened(labelled)]:
            if own.by_name.keys() & other.by_name.keys():
                return own, other
    return pictures, labelled


def _shortened(files: _Files) -> list[_Files]:
    """With the ending that all the names share cut off, at each of its separators."""
    ending = os.path.commonprefix([name[::-1] for name in files.by_name])[::-1]  # noqa: RUF071
    lengths = [len(ending) - mark.start() for mark in re.finditer("[-_. ]", ending)]
    return [
        files._replace(by_name={name[:-length]: path for name, path in files.by_name.items()})
        for length in reversed(lengths)
    ]
