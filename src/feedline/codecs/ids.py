"""Class ids from the samples of a mask."""

import numpy as np

from feedline.aliases import Array
from feedline.codecs.modes import Colors


def class_ids(samples: Array, colors: Colors | None) -> Array:
    """(H, W, C) samples as (H, W, 1) ids. Raises ValueError where they are none."""
    if samples.shape[2] > 4:
        raise ValueError(f"it has {samples.shape[2]} bands, and a mask has one id a pixel")
    colour = samples[..., :3] if samples.shape[2] >= 3 else samples[..., :1]
    if samples.shape[2] in (2, 4) and np.ptp(samples[..., -1]) and (colour == colour[0, 0]).all():
        raise ValueError("its shapes lie in its alpha channel alone: pass that channel to fl.Masks")
    if colors is not None:
        return _looked_up(np.broadcast_to(colour, (*colour.shape[:2], 3)), colors)[..., None]
    coloured = colour[..., 1:] != colour[..., :1]
    if coloured.any():
        example = tuple(colour[coloured.any(axis=2)][0].tolist())
        raise ValueError(
            f"it is a mask with colours such as {example} in place of class ids: "
            f"say which class each stands for, as in fl.Masks(..., colors={{(0, 0, 0): 0, {example}: 1}})"
        )
    return colour[..., :1]


def id_dtype(colors: Colors) -> np.dtype[np.integer]:
    """Bytes if they hold every id, since those are the quickest to transform."""
    return np.dtype(np.uint8 if all(0 <= number <= 255 for number in colors.values()) else np.int32)


def _looked_up(colour: Array, colors: Colors) -> Array:
    known, ids = _packed(np.array(list(colors))), np.array(list(colors.values()), id_dtype(colors))
    order, wanted = known.argsort(), _packed(colour)
    places = order[np.minimum(np.searchsorted(known[order], wanted), len(known) - 1)]
    unknown = known[places] != wanted
    if unknown.any():
        raise ValueError(
            f"{unknown.sum():,} of its pixels have colours that colors= lacks, "
            f"such as {tuple(colour[unknown][0].tolist())}"
        )
    return ids[places]


def _packed(colour: Array) -> Array:
    red, green, blue = np.moveaxis(colour, -1, 0).astype(np.int64)
    return red << 32 | green << 16 | blue
