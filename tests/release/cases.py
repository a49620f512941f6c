"""What release 0.1.0 is pinned by. With that release on the path, `python tests/release/cases.py` writes the files."""

import hashlib
import itertools
import json
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import feedline as fl
from feedline import transforms as T

HERE = Path(__file__).parent
WORDS = "the cat sat on the mat and the dog sat on the cat".split()  # noqa: SIM905


def numbers(*shape, below=256):
    """The same under any NumPy."""
    stream = hashlib.shake_128(repr(shape).encode()).digest(int(np.prod(shape)))
    return (np.frombuffer(stream, np.uint8).astype(int) % below).astype(np.uint8).reshape(shape)


def small(count=50):
    return fl.from_arrays(image=numbers(count, 24, 20, 3), label=numbers(count, below=5).astype(np.int64))


def files():
    root = Path(tempfile.mkdtemp())
    for i in range(14):
        (root / f"class{i % 3}").mkdir(exist_ok=True)
        Image.fromarray(numbers(30 + i, 50 - i, 3)).save(root / f"class{i % 3}" / f"{i}.png")
    return fl.read.image_folder(root)


def with_masks():
    return small().with_column("regions", numbers(50, 24, 20, below=4).astype(np.int64))


def loader(dataset=small, batch_size=8, **options):
    def batches():
        made = fl.Loader(dataset(), batch_size, **{"shuffle": True, "seed": 3, **options})
        return [*made, *made]

    return batches


def rounds(stacked=False, **options):
    def batches():
        clients = fl.partition.dirichlet(small(120), 6, alpha=0.5, seed=1)
        made = fl.Rounds(
            clients, **{"per_round": 3, "batch_size": 7, "seed": 2, "transform": CROP, **options}
        )
        cohorts = [made[0], made[1], made[7]]
        each = (
            [cohort.stacked() for cohort in cohorts] if stacked else [b for c in cohorts for b in c.values()]
        )
        return list(itertools.chain(*each))

    return batches


CROP = [T.RandomCrop(16, padding=3), T.RandomHorizontalFlip(), T.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.25])]
PHOTO = [T.RandomResizedCrop(16), T.RandomHorizontalFlip(), T.ColorJitter(0.4, 0.4, 0.4, 0.1)]
CASES = {
    "plain": loader(shuffle=False),
    "crop": loader(transform=CROP),
    "hwc bytes": loader(transform=CROP[:2], dtype="uint8", layout="hwc"),
    "padded": loader(transform=CROP, last="pad"),
    "dropped, with the index": loader(last="drop", columns=["index", "label"]),
    "a rank of three": loader(transform=CROP, shard=(1, 3)),
    "blocks": loader(lambda: fl.from_arrays(label=np.arange(12_000)), 999, shuffle="blocks"),
    "weighted": loader(shuffle=False, sampler=fl.Weighted(numbers(50), 70)),
    "weighted, once each": loader(shuffle=False, sampler=fl.Weighted(numbers(50), 20, replacement=False)),
    "repeated": loader(shuffle=False, sampler=fl.Repeated(3), transform=CROP),
    "listed": loader(sampler=[4, 4, 9, 0, 31]),
    "files": loader(files, transform=PHOTO),
    "files, evaluated": loader(files, transform=[T.Resize(20), T.CenterCrop(16)]),
    "policy": loader(transform=T.RandAugment()),
    "choice": loader(
        transform=T.RandomChoice([T.RandomRotation(30), T.RandomSolarize(99), T.RandomGrayscale(1)])
    ),
    "erased": loader(transform=[*CROP, T.RandomErasing()]),
    "views": loader(transform=T.Views(PHOTO, CROP)),
    "mixed": loader(transform=[*CROP, T.RandomChoice([T.MixUp(num_classes=5), T.CutMix(num_classes=5)])]),
    "masks": loader(with_masks, transform=[*PHOTO, T.RandomRotation(20)], masks=["regions"]),
    "lambda": loader(transform=[CROP[0], T.Lambda(lambda image, rng: 255 - image), CROP[1]]),
    "ragged": loader(lambda: fl.from_arrays(tokens=[list(range(1, n + 2)) for n in numbers(30, below=9)])),
    "windows": loader(
        lambda: fl.text.Corpus(numbers(400).astype(np.int64)).windows(12), transform=T.MaskTokens(256)
    ),
    "rounds": rounds(),
    "rounds by size, in steps": rounds(sampling="size", local_steps=5, last="drop"),
    "rounds by chance, padded": rounds(sampling="poisson", per_round=0.6, local_epochs=2, last="pad"),
    "rounds stacked": rounds(stacked=True, client_transform=lambda client: [T.RandomInvert()] * (client % 2)),
}


def digest(batches):
    hashed = hashlib.sha256()
    for batch in batches:
        for name, values in zip(batch._fields, batch, strict=True):
            for array in values if isinstance(values, tuple) else [values]:
                hashed.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return hashed.hexdigest()[:16]


def interrupted():
    return fl.Loader(small(), 8, shuffle=True, seed=11, transform=CROP)


def write():
    assert fl.__version__ == "0.1.0"
    stopped = interrupted()
    list(stopped)
    batches = iter(stopped)
    next(batches), next(batches)
    (HERE / "state.json").write_text(json.dumps(stopped.state_dict()) + "\n")
    digests = {name: digest(case()) for name, case in CASES.items()} | {"resumed": digest(batches)}
    clients = fl.partition.dirichlet(small(), 4, alpha=0.5, seed=5)
    clients.save(HERE / "clients.npz")
    vocabulary = fl.text.Vocabulary(["<pad>", "[UNK]", *sorted(set(WORDS))], specials={"unknown": "[UNK]"})
    vocabulary.save(HERE / "vocabulary.json")
    digests["clients"] = [clients[client].column("index").tolist() for client in clients.ids]
    (HERE / "digests.json").write_text(
        "{\n" + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in digests.items()) + "\n}\n"
    )


if __name__ == "__main__":
    write()
