"""Whole JPEGs through libjpeg-turbo, for those that the lanes do not take."""

from feedline.aliases import Array


def decode_whole(file: Array, shape: tuple[int, int, int], into: Array) -> bool:
    """Fill `into` with (height, width, channels) pixels. False at any flaw: lenient, it would accept half a file."""
    from simplejpeg import decode_jpeg

    try:
        return decode_jpeg(file, "RGB" if shape[2] > 1 else "GRAY", buffer=into, strict=True).shape == shape
    except ValueError:
        return False
