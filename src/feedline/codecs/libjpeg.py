"""JPEGs through libjpeg-turbo, one after another into the same memory."""

from feedline.aliases import Array


def decode_in_turn(files: list[memoryview], shapes: list[tuple[int, int, int]], into: Array) -> list[int]:
    """Each file takes the next height x width x channels bytes. Returns the places that were left unfilled.

    Those are files of no channels, and files with any flaw: lenient, the decoder would accept half a file.
    """
    from simplejpeg import decode_jpeg

    refused, memory, stop = [], into.data, 0
    for place, (file, shape) in enumerate(zip(files, shapes, strict=True)):
        height, width, channels = shape
        home = memory[stop : (stop := stop + height * width * channels)]
        colours = "RGB" if channels > 1 else "GRAY"
        try:
            if not channels or decode_jpeg(file, colours, buffer=home, strict=True).shape != shape:
                refused.append(place)
        except ValueError:
            refused.append(place)
    return refused
