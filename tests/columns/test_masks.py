"""fl.Masks: class ids exactly as stored."""

import numpy as np
import pytest
from PIL import Image, ImageOps

import feedline as fl
from feedline.columns.masks import holds_ids
from feedline.columns.resized import ResizedImages
from tests.support.pictures import encoded, picture, read_windows

IDS = np.random.default_rng(0).choice(np.array([0, 5, 15, 255], np.uint8), (13, 21))
PALETTE = np.random.default_rng(1).integers(0, 256, (256, 3), np.uint8)


def paletted(ids):
    image = Image.fromarray(ids)
    image.putpalette(PALETTE.tobytes())
    return image


@pytest.mark.parametrize(
    ("ids", "make", "forms"),
    [
        (IDS, paletted, "PNG GIF TIFF BMP"),
        (IDS, Image.fromarray, "PNG GIF TIFF BMP PPM"),
        (IDS & 1, lambda ids: Image.fromarray(ids > 0), "PNG TIFF BMP"),
        (IDS, lambda ids: Image.fromarray(ids).convert("RGB"), "PNG TIFF"),
        (IDS, lambda ids: Image.fromarray(ids).convert("RGBA"), "PNG"),
        (IDS * np.uint16(257), Image.fromarray, "PNG TIFF PPM"),
        (IDS * np.int32(60_001) - 1, Image.fromarray, "TIFF"),
    ],
    ids=["palette", "grey", "1-bit", "rgb", "rgba", "16-bit", "32-bit"],
)
def test_ids_are_as_stored(ids, make, forms):
    files = [encoded(make(ids), form, optimize=False) for form in forms.split()]
    for column in (fl.Masks(files), fl.Images(files).as_masks(), fl.Masks([make(ids)])):
        assert (column.kind, column.shape) == ("mask", ids.shape)
        assert (column.whole() == ids).all()
        assert all(np.array_equal(pixels[..., 0], ids[window]) for window, pixels, _ in read_windows(column))


def test_real_masks(real_data):
    [path] = (real_data / "voc/labelme").rglob("SegmentationClass*/2011_000003.png")
    ids, counts = np.unique(fl.Masks([path]).item(0), return_counts=True)
    assert (ids.tolist(), counts.tolist()) == ([0, 5, 15, 255], [125_787, 873, 32_880, 9_460])


def test_files_of_mixed_depth_and_ids_too_large_to_transform():
    wide = IDS * np.int32(100_001)
    column = fl.Masks([encoded(IDS, "PNG"), encoded(wide, "TIFF")])
    assert np.array_equal(column.whole(), [IDS, wide])
    assert "2**24" in str(read_windows(column)[1][1])


def test_colours_need_a_table():
    colours, table = PALETTE[IDS], {tuple(PALETTE[i].tolist()): 2 * i for i in (0, 5, 15, 255)}
    for sources in ([encoded(colours, "PNG")], [colours], colours[None]):
        with pytest.raises(fl.DataError, match=r"row 0 .*colors="):
            fl.Masks(sources).item(0)
        assert np.array_equal(fl.Masks(sources, colors=table).item(0), 2 * IDS.astype(int))
        with pytest.raises(fl.DataError, match="colours that colors= lacks"):
            fl.Masks(sources, colors={(1, 2, 3): 0}).item(0)
    for sources in ([encoded(paletted(IDS), "PNG")], [paletted(IDS)]):
        assert np.array_equal(fl.Masks(sources, colors=table).item(0), 2 * IDS.astype(int))
    with pytest.raises(TypeError, match="not 0 to"):
        fl.Masks([colours], colors={0: (0, 0, 0)})
    with pytest.raises(fl.DataError, match="alpha channel"):
        fl.Masks([encoded(np.dstack([0 * IDS, IDS]), "PNG")]).item(0)


def test_stacks_of_masks_keep_their_planes():
    planes = np.dstack([IDS == 5, IDS == 15]).astype(np.uint8)
    assert np.array_equal(fl.Masks(planes[None]).item(0), planes)


def test_masks_are_told_from_pictures():
    for image in (paletted(IDS), IDS, IDS.astype(np.uint16)):
        assert holds_ids(fl.Images([encoded(image, "PNG")]))
    for image in (picture(40, 40), picture(40, 40)[..., 0]):
        assert not holds_ids(fl.Images([encoded(image, "PNG")]))


def test_shrinking_blends_no_ids():
    small = ResizedImages(fl.Images([encoded(paletted(IDS), "PNG")]), 10).as_masks().item(0)
    assert np.array_equal(small, Image.fromarray(IDS).resize((10, 6), Image.Resampling.NEAREST))


def test_masks_turn_by_their_images_exif_and_never_by_their_own():
    masks = fl.Masks([encoded(IDS, "PNG", orientation=6)] * 8)
    images = fl.Images([encoded(IDS, "PNG", orientation=turn) for turn in range(1, 9)])
    for place, batch in enumerate(fl.Loader(fl.from_arrays(image=images, mask=masks), 1)):
        image = Image.fromarray(IDS)
        image.getexif()[0x112] = place + 1
        assert np.array_equal(batch.mask[0], ImageOps.exif_transpose(image))
