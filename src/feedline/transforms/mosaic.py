"""Mosaic: each image of a batch made of parts of four."""

from dataclasses import dataclass

import numpy as np

from feedline.aliases import Array
from feedline.columns.column import IGNORE
from feedline.order import streams
from feedline.transforms import arguments, regrouping
from feedline.transforms.base import BatchTransform
from feedline.transforms.geometry import between, rounded

_DRAWS = streams.stream("mosaic")
_PARTS = 4
_THINNEST = 2


@dataclass(frozen=True)
class Mosaic(BatchTransform):
    """Cut each four images of a batch at a random point, and exchange their parts (Bochkovskiy et al., 2020).

    Masks are cut likewise. Boxes go with their part and are cut off at its edges, with all that belongs to them.
    Every pixel is used once, so no more is decoded than without it. Scale and crop at random before it, as
    `fl.presets.yolo` does. Other columns, such as `image_id`, stay those of the top left part.

    Parameters
    ----------
    p : float
        The probability of doing so, for each four.
    center_range : (float, float)
        Where the point may lie, in shares of the width and of the height.
    min_visible : float
        A box that is cut is dropped if less than this share of it is left, or a side of under two pixels.

    Examples
    --------
    >>> data = fl.from_arrays(image=np.arange(4, dtype=np.uint8).repeat(4).reshape(4, 2, 2))
    >>> loader = fl.Loader(data, 4, shuffle=False, transform=T.Mosaic(center_range=(0.5, 0.5)), dtype="uint8")
    >>> next(iter(loader)).image[0, 0].tolist()
    [[0, 3], [2, 1]]
    """

    p: float = 1.0
    center_range: tuple[float, float] = (0.25, 0.75)
    min_visible: float = 0.1
    mixes_samples = True

    def __post_init__(self) -> None:
        self._settle(
            p=arguments.probability(self.p),
            center_range=arguments.interval("center_range", self.center_range, 0, 1),
        )
        arguments.number("min_visible", self.min_visible, 0, 1)

    def _check_roles(self) -> None:
        if "label" in self.roles and not self.roles["label"].boxes:
            raise ValueError(
                "Mosaic would leave 'label' true of only a part of each image: for classes, use CutMix"
            )
        if not regrouping.named(self.roles, "image"):
            raise ValueError(f"Mosaic needs images, but the batch has only {list(self.roles)}")
        regrouping.boxes_to_carry("Mosaic", self.roles)

    def apply(self, batch: dict[str, Array], keys: Array) -> dict[str, Array]:
        pictures = regrouping.pictures_of(
            "Mosaic", batch, regrouping.named(self.roles, "image", "paired", "mask")
        )
        height, width = pictures[0].shape[2:]
        rows = np.arange(len(keys))
        firsts = rows - rows % _PARTS
        sizes = np.minimum(len(keys) - firsts, _PARTS)
        chance, across, down = streams.draws(keys[firsts], _DRAWS, 3)
        # Two images take turns like the squares of a chessboard; one left alone has its point in the far corner.
        turns = np.where(sizes[:, None] == 2, [0, 1, 1, 0], np.arange(_PARTS))
        is_cut = (chance < self.p) & (sizes > 1)
        x = np.where(is_cut, rounded(between(across, *self.center_range) * width), width)
        y = np.where(is_cut, rounded(between(down, *self.center_range) * height), height)
        zero, right, bottom = np.zeros_like(x), np.full_like(x, width), np.full_like(x, height)
        parts = np.array(
            [[zero, zero, x, y], [x, zero, right, y], [zero, y, x, bottom], [x, y, right, bottom]]
        )
        parts = parts.transpose(2, 0, 1)
        for first in rows[is_cut & (rows == firsts)].tolist():
            for (left, top, end, low), turn in zip(
                parts[first, 1:].tolist(), turns[first, 1:].tolist(), strict=True
            ):
                for picture in pictures:
                    regrouping.roll(picture[first : first + _PARTS, :, top:low, left:end], turn)
        boxes = regrouping.boxes_to_carry("Mosaic", self.roles)
        sources = firsts[:, None] + (rows[:, None] - firsts[:, None] - turns) % sizes[:, None]
        return batch | self._objects(batch, boxes, sources, parts) if boxes else batch

    def _objects(self, batch: dict[str, Array], name: str, sources: Array, parts: Array) -> dict[str, Array]:
        """`sources` has the sample that each part came from, and `parts` its (left, top, right, bottom)."""
        whole = batch[name][sources]
        cut = np.clip(whole, np.tile(parts[..., None, :2], 2), np.tile(parts[..., None, 2:], 2)).astype(
            np.float32
        )
        sides, area = cut[..., 2:] - cut[..., :2], (whole[..., 2:] - whole[..., :2]).prod(axis=-1)
        is_visible = (sides >= _THINNEST).all(axis=-1) & (sides.prod(axis=-1) >= self.min_visible * area)
        kept = regrouping.present(cut) & (is_visible | (cut == whole).all(axis=-1))
        samples, part, places = kept.nonzero()
        objects = regrouping.objects_of(batch, self.roles, sources[samples, part], places) | {name: cut[kept]}
        edges = parts[samples, part]
        for points in map(objects.__getitem__, regrouping.named(self.roles, "keypoints")):
            _hide_outside(points if points.ndim == 3 else points[:, None], edges[:, None])
        for masks in map(objects.__getitem__, regrouping.named(self.roles, "instances")):
            for mask, (left, top, right, bottom) in zip(masks, edges.tolist(), strict=True):
                mask[:top] = mask[bottom:] = mask[:, :left] = mask[:, right:] = 0
        return regrouping.regrouped(objects, self.roles, kept.sum(axis=(1, 2)))


def _hide_outside(points: Array, edges: Array) -> None:
    """Points without a visibility become padding, since where they lie there is now another picture."""
    outside = ((points[..., :2] < edges[..., :2]) | (points[..., :2] >= edges[..., 2:])).any(axis=-1)
    if points.shape[-1] == 3:
        points[outside, 2] = 0
    else:
        points[outside] = IGNORE
