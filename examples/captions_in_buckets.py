"""Pictures with captions, batched by aspect ratio so that little is cropped: the input of a diffusion model.

    python examples/captions_in_buckets.py pictures/metadata.jsonl

Each line of the table is like {"file_name": "cat.jpg", "text": "a cat"}.
"""

import sys

import feedline as fl
from feedline import transforms as T

SIZES = [(512, 512), (448, 576), (576, 448), (384, 640), (640, 384)]


def loader(table, batch_size=8, sizes=SIZES):
    return fl.Loader(
        fl.read.table(table, image="file_name"),
        fl.Buckets(batch_size, sizes),
        shuffle=True,
        transform=[T.Normalize([0.5] * 3, [0.5] * 3)],
        columns=["image", "text"],
        framework="torch",
    )


if __name__ == "__main__":
    for images, captions in loader(sys.argv[1]):
        print(tuple(images.shape), captions[0])
