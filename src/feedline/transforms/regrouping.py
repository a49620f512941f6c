"""Moving objects between the samples of a padded batch, for the transforms that mix samples."""

import itertools
import math
from collections.abc import Mapping

import numpy as np

from feedline.aliases import Array
from feedline.columns.ragged import padded
from feedline.transforms.base import Role


def named(roles: Mapping[str, Role], *kinds: str) -> list[str]:
    return [name for name, role in roles.items() if role.kind in kinds]


def boxes_to_carry(owner: str, roles: Mapping[str, Role]) -> str | None:
    """The name of the batch's boxes, if any. Raises unless all that describes objects can go where they go."""
    boxes = named(roles, "boxes")
    for name in named(roles, "boxes", "keypoints", "instances"):
        if not boxes or roles[name].boxes != boxes[0] or roles[name].has_views:
            raise ValueError(
                f"{owner} cannot carry {name!r} into other samples: it takes one view, one column of boxes, and "
                "keypoints or instance masks only with one for each box"
            )
    return boxes[0] if boxes else None


def present(boxes: Array) -> Array:
    """Which of (samples, objects, 4) boxes are not padding."""
    return (boxes[..., 2] > boxes[..., 0]) & (boxes[..., 3] > boxes[..., 1])


def objects_of(
    batch: Mapping[str, Array], roles: Mapping[str, Role], samples: Array, places: Array
) -> dict[str, Array]:
    """Of each column that has a value for every box, those of some objects, end to end."""
    return {
        name: batch[name][samples, places]
        for name, role in roles.items()
        if role.boxes and role.kind != "count"
    }


def regrouped(objects: Mapping[str, Array], roles: Mapping[str, Role], counts: Array) -> dict[str, Array]:
    """`objects` as a batch's columns again, where each sample in turn has `counts` of them."""
    columns = {name: padded(values, counts, roles[name].fill) for name, values in objects.items()}
    return columns | {name: counts.copy() for name in named(roles, "count")}


def roll(patches: Array, by: int = 1) -> None:
    """Move each row of the batch on, in place."""
    count = len(patches)
    if patches.nbytes < count << 15:
        patches[:] = np.roll(patches, by, axis=0)
        return
    # Large patches are moved once each, where NumPy would first copy them all aside.
    cycles = math.gcd(count, by)
    for start in range(cycles if by % count else 0):
        rows = (start - by * np.arange(count // cycles)) % count
        first = patches[start].copy(order="K")
        for row, source in itertools.pairwise(rows.tolist()):
            patches[row] = patches[source]
        patches[rows[-1]] = first


def pictures_of(owner: str, batch: Mapping[str, Array], names: list[str]) -> list[Array]:
    """Every view of the named columns, which must all be of one size."""
    pictures = [
        view for name in names for view in (batch[name] if isinstance(batch[name], tuple) else [batch[name]])
    ]
    if len({picture.shape[2:] for picture in pictures}) > 1:
        raise ValueError(f"{owner} needs {names}, and all their views, to be of one size")
    return pictures
