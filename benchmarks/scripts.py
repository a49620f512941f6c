"""Data pipelines as public training scripts write them, with PyTorch's and their libraries' own classes.

Each takes a folder of photographs, and returns a loader made through `torch.utils.data.DataLoader`.
"""

import io
import random
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFilter, ImageOps
from torch.utils import data
from torchvision import datasets, transforms
from torchvision.transforms import functional, v2

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
OPTIONS = {"batch_size": 32, "num_workers": 2}
BICUBIC = transforms.InterpolationMode.BICUBIC


class Rows(data.Dataset):
    """Stands for a script's own class: `read` is its `__getitem__`."""

    def __init__(self, items, read):
        self.items, self.read = items, read

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.read(self.items[index])


def _loader(items, read, **options):
    return data.DataLoader(Rows(items, read), shuffle=True, **{**OPTIONS, **options})


def _paths(folder, step=1):
    return sorted(map(str, Path(folder).glob("*/*.jpg")))[::step]


def _rgb(path):
    return Image.open(path).convert("RGB")


def _finished(*steps):
    return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])


def _usual():
    return _finished(transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip())


def own_class(folder):
    chain = _usual()
    return _loader(
        _paths(folder), lambda path: {"image": chain(_rgb(path)), "label": torch.tensor(len(path))}
    )


def data_frame(folder):
    import pandas as pd

    frame = pd.DataFrame({"path": _paths(folder), "label": 1})
    chain = _finished(
        transforms.Resize((256, 256)), transforms.RandomCrop(224), transforms.ColorJitter(0.2, 0.2)
    )

    def read(index):
        row = frame.iloc[index]
        return {"image": chain(_rgb(row["path"])), "label": row["label"]}

    return _loader(range(len(frame)), read)


def reference_preset(folder):
    """torchvision's classification reference: the chain is hidden in a class of its own."""
    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.TrivialAugmentWide(interpolation=2)]
    steps += [v2.PILToTensor(), v2.ToDtype(torch.float, scale=True), v2.Normalize(MEAN, STD)]
    chain = v2.Compose([*steps, v2.RandomErasing(0.1), v2.ToPureTensor()])
    return data.DataLoader(datasets.ImageFolder(folder, lambda image: chain(image)), shuffle=True, **OPTIONS)


def _view(size, scale, blur, solarize=0.0):
    def degrade(image):
        if random.random() < blur:
            image = image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2.0)))
        return ImageOps.solarize(image) if random.random() < solarize else image

    return _finished(
        transforms.RandomResizedCrop(size, scale, interpolation=BICUBIC),
        transforms.RandomHorizontalFlip(),
        transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
        transforms.RandomGrayscale(0.2),
        degrade,
    )


def _views(paths, chains, **options):
    def read(path):
        image = _rgb(path)
        return [chain(image) for chain in chains], 0

    return _loader(paths, read, **options)


def two_crops(folder):
    return _views(_paths(folder, 2), [_view(224, (0.2, 1), 0.5)] * 2)


def multi_crop(folder):
    large = [_view(224, (0.4, 1), 1.0), _view(224, (0.4, 1), 0.1, 0.2)]
    return _views(_paths(folder, 4), large + [_view(96, (0.05, 0.4), 0.5)] * 8, batch_size=16)


_TIMM = {
    "is_training": True,
    "auto_augment": "rand-m9-mstd0.5-inc1",
    "interpolation": "bicubic",
    "re_prob": 0.25,
}


def timm_transform(folder):
    import timm

    chain = timm.data.create_transform(224, re_mode="pixel", **_TIMM)
    return data.DataLoader(datasets.ImageFolder(folder, chain), shuffle=True, **OPTIONS)


def timm_loader(folder):
    """Without its prefetcher, which normalises on the GPU, and here would on the CPU."""
    import timm

    dataset = timm.data.ImageDataset(str(folder))
    return timm.data.create_loader(dataset, 224, use_prefetcher=False, **_TIMM, **OPTIONS)


def hugging_face(folder):
    import datasets as hugging

    rows = {"image": [{"bytes": Path(path).read_bytes(), "path": None} for path in _paths(folder)]}
    chain, table = _usual(), hugging.Dataset.from_dict(rows).cast_column("image", hugging.Image())

    def prepare(batch):
        return {"pixel_values": [chain(image.convert("RGB")) for image in batch["image"]]}

    def collate(examples):
        return {"pixel_values": torch.stack([example["pixel_values"] for example in examples])}

    return data.DataLoader(table.with_transform(prepare), shuffle=True, collate_fn=collate, **OPTIONS)


def web_dataset(folder):
    import webdataset

    shards, paths = [str(Path(tempfile.mkdtemp(), "shard.tar")) for _ in range(2)], _paths(folder)
    for number, shard in enumerate(shards):
        with tarfile.open(shard, "w", dereference=True) as archive:
            for row, path in enumerate(paths[number::2]):
                archive.add(path, f"{row}.jpg")
                caption = tarfile.TarInfo(f"{row}.txt")
                caption.size = 12
                archive.addfile(caption, io.BytesIO(b"a photograph"))
    samples = (
        webdataset.WebDataset(shards, shardshuffle=False).shuffle(100, rng=random.Random(0)).decode("pilrgb")
    )
    pairs = samples.to_tuple("jpg", "txt").map_tuple(_usual(), lambda text: torch.tensor(list(text.encode())))
    return data.DataLoader(pairs.batched(32), batch_size=None, num_workers=2)


def _with_masks(folder):
    masks, pairs = Path(tempfile.mkdtemp()), []
    for row, path in enumerate(_paths(folder, 2)):
        regions = np.random.default_rng(row).integers(21, size=(4, 5), dtype=np.uint8)
        Image.fromarray(regions).resize(Image.open(path).size, Image.Resampling.NEAREST).save(
            masks / f"{row}.png"
        )
        pairs.append((path, masks / f"{row}.png"))
    return pairs


def masks_by_seed(folder):
    flip, nearest = transforms.RandomHorizontalFlip(), transforms.InterpolationMode.NEAREST
    for_images = _finished(transforms.RandomResizedCrop(256), flip)
    for_masks = transforms.Compose([transforms.RandomResizedCrop(256, interpolation=nearest), flip])

    def read(pair):
        torch.manual_seed(seed := random.randrange(2**31))
        image = for_images(_rgb(pair[0]))
        torch.manual_seed(seed)
        return image, torch.as_tensor(np.array(for_masks(Image.open(pair[1]))), dtype=torch.int64)

    return _loader(_with_masks(folder), read, batch_size=16)


def masks_by_functions(folder):
    def read(pair):
        size = random.randint(260, 520)
        image = functional.resize(_rgb(pair[0]), size)
        mask = functional.resize(Image.open(pair[1]), size, transforms.InterpolationMode.NEAREST)
        if random.random() < 0.5:
            image, mask = functional.hflip(image), functional.hflip(mask)
        box = transforms.RandomCrop.get_params(image, (256, 256))
        image = functional.normalize(functional.to_tensor(functional.crop(image, *box)), MEAN, STD)
        return image, torch.as_tensor(np.array(functional.crop(mask, *box)), dtype=torch.int64)

    return _loader(_with_masks(folder), read, batch_size=16)


def super_resolution(folder):
    sharp = _finished(transforms.Resize((256, 256), BICUBIC))
    blurred = _finished(transforms.Resize((64, 64), BICUBIC))

    def read(path):
        image = _rgb(path)
        return {"lr": blurred(image), "hr": sharp(image)}

    return _loader(_paths(folder), read)


def detection(folder):
    def read(path):
        image, boxes = _rgb(path), torch.tensor([[10.0, 10.0, 50.0, 60.0]] * 7)
        if random.random() < 0.5:
            image, boxes[:, [0, 2]] = functional.hflip(image), image.width - boxes[:, [2, 0]]
        return functional.to_tensor(image), {"boxes": boxes, "labels": torch.ones(7, dtype=torch.int64)}

    return _loader(
        _paths(folder, 2), read, batch_size=4, collate_fn=lambda batch: tuple(zip(*batch, strict=True))
    )


def federated(cifar, workers):
    """A round: a new loader over a `DatasetSplit` for each of a few clients."""

    def read(index):
        image, label = cifar[index]
        return torch.tensor(image), torch.tensor(label)

    clients = np.random.default_rng(0).permutation(len(cifar)).reshape(10, -1)[:2].tolist()
    return [_loader(rows, read, batch_size=50, num_workers=workers) for rows in clients]


def text(folder):
    tokens = np.random.default_rng(0).integers(50_000, size=1 << 22)
    return _loader(range(0, 1 << 21, 128), lambda at: torch.from_numpy(tokens[at : at + 512].copy()))


def table(folder):
    values = np.random.default_rng(0).random((20_000, 40), np.float32)
    return _loader(values, lambda row: (torch.tensor(row[1:]), float(row[0])), batch_size=256)


def opencv(folder):
    import cv2

    cv2.setNumThreads(0)

    def read(path):
        image = cv2.resize(cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2RGB), (224, 224))
        return torch.from_numpy(image.astype(np.float32) / 255).permute(2, 0, 1), 0

    return _loader(_paths(folder, 2), read)
