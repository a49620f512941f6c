"""PNG files of every kind, written from the specification, and damaged copies of them."""

import io
import itertools
import struct
import zlib

import numpy as np
from PIL import Image

from feedline.columns.encoded import EncodedImages
from feedline.errors import DataError
from feedline.io.blobs import InMemory
from tests.support.pictures import read_windows

SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
KINDS = [(0, bits) for bits in (1, 2, 4, 8, 16)] + [(3, bits) for bits in (1, 2, 4, 8)]
KINDS += [(colour, bits) for colour in (2, 4, 6) for bits in (8, 16)]
ADAM7 = ["16462646", "77777777", "56565656", "77777777", "36463646", "77777777", "56565656", "77777777"]


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def filtered(samples, bits, rng):
    """Each row under a filter of its own."""
    if bits < 8:
        spelled = np.unpackbits(samples.astype(np.uint8), axis=2)[..., 8 - bits :]
        rows = np.packbits(spelled.reshape(len(samples), -1), axis=1)
    else:
        rows = np.ascontiguousarray(samples, f">u{bits // 8}").reshape(len(samples), -1).view(np.uint8)
    step = max(samples.shape[2] * bits // 8, 1)
    padded = np.pad(rows.astype(int), ((1, 0), (step, 0)))
    near = np.stack([padded[1:, :-step], padded[:-1, step:], padded[:-1, :-step]])
    paeth = np.take_along_axis(near, np.abs(near[0] + near[1] - near[2] - near).argmin(0)[None], 0)[0]
    guesses, kinds = (
        np.stack([0 * paeth, *near[:2], (near[0] + near[1]) // 2, paeth]),
        rng.integers(5, size=len(rows)),
    )
    return np.column_stack([kinds, rows - guesses[kinds, np.arange(len(rows))]]).astype(np.uint8).tobytes()


def random_png(rng, colour, bits, interlaced=False, largest=40):
    """The file, and its samples."""
    height, width = rng.integers(1, largest, 2).tolist()
    samples = rng.integers(1 << rng.choice([bits, min(bits, 3)]), size=(height, width, SAMPLES[colour]))
    passes = np.tile([list(row) for row in ADAM7], (largest, largest))[:height, :width]
    chosen = [passes == number for number in "1234567"] if interlaced else [passes != ""]
    parts = [samples[np.ix_(where.any(1), where.any(0))] for where in chosen if where.any()]
    stream = zlib.compress(b"".join(filtered(part, bits, rng) for part in parts), rng.integers(10))
    chunks = [chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colour, 0, 0, interlaced))]
    if colour == 3:
        entries = rng.choice([1 << bits, rng.integers(1 << bits) + 1])
        chunks.append(chunk(b"PLTE", rng.bytes(3 * entries)))
        chunks += [chunk(b"tRNS", rng.bytes(rng.integers(entries) + 1))] * rng.integers(2)
    cuts = [0, *sorted(rng.integers(len(stream), size=rng.integers(3))), len(stream)]
    chunks += [chunk(b"IDAT", stream[start:stop]) for start, stop in itertools.pairwise(cuts)]
    return b"".join([b"\x89PNG\r\n\x1a\n", *chunks, chunk(b"IEND", b"")]), samples


def through_pillow(file, as_stored):
    image = Image.open(io.BytesIO(file))
    image.load()
    if not as_stored and image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


def damaged(file, rng):
    """Cut, or changed in its bytes, in a chunk under a right checksum, or in the rows under a right stream."""
    way, chunks, at = rng.integers(5), [], 8
    if way == 0:
        return file[: rng.integers(len(file))]
    if way == 1:
        return _changed(file, rng)
    while at < len(file):
        length = int.from_bytes(file[at : at + 4], "big")
        chunks.append((file[at + 4 : at + 8], file[at + 8 : at + 8 + length]))
        at += length + 12
    place = rng.integers(len(chunks))
    if way == 2:
        chunks[place] = chunks[place][0], _changed(chunks[place][1], rng)
    elif way == 3:
        chunks.insert(rng.integers(len(chunks)), chunks[place] if rng.integers(2) else chunks.pop(place))
    else:
        rows = zlib.decompress(b"".join(body for name, body in chunks if name == b"IDAT"))
        chunks = [each for each in chunks if each[0] != b"IDAT"]
        chunks.insert(-1, (b"IDAT", zlib.compress(_changed(rows, rng))))
    return file[:8] + b"".join(chunk(*each) for each in chunks)


def _changed(data, rng):
    data, at = bytearray(data), rng.integers(len(data) + 1)
    if rng.integers(4):
        data[at : at + 1] = [rng.choice([rng.integers(256), rng.integers(17)])]
    else:
        data[at : at + rng.integers(9)] = rng.bytes(rng.integers(9))
    return bytes(data)


def check_damaged_files(seed, count=100):
    """Each file must give Pillow's pixels or an error. Returns how many gave pixels."""
    rng = np.random.default_rng(seed)
    sound = [random_png(rng, *KINDS[kind], largest=20)[0] for kind in rng.integers(len(KINDS), size=10)]
    files = [damaged(sound[place % 10], rng) for place in range(count)]
    files = [
        file for file in files if file[16:18] + file[20:22] == bytes(4) or len(file) < 24
    ]  # Not gigantic.
    mode, as_stored = [("rgb", False), ("pillow", True), ("ids", True)][seed % 3]
    results = read_windows(EncodedImages(InMemory(files), mode=mode, dtype="uint16"), seed=seed)
    read = [(file, *result[:2]) for file, result in zip(files, results, strict=True)]
    read = [each for each in read if not isinstance(each[2], DataError)]
    for file, window, pixels in read:
        if mode == "ids" and (file[25] == 3 or file[24:26] == b"\x10\0"):
            assert np.array_equal(pixels[..., 0], np.asarray(Image.open(io.BytesIO(file)))[window]), file
        elif mode == "pillow" or (mode == "rgb" and file[24] < 16):
            assert np.array_equal(pixels, through_pillow(file, as_stored)[window]), file
    return len(read)
