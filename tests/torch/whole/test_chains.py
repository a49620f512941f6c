"""Stock chains on the whole-data-set path: PyTorch's own draws, and its values to the last bit."""

import copy
import itertools

import pytest
import torch
from torch.utils import data
from torchvision import models
from torchvision import transforms as v1
from torchvision.transforms import functional, v2

from feedline.torch import DataLoader
from tests.support.dropin import MEAN, STD, cifar, compare, compare_passes, mnist

FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
USUAL = [v1.RandomCrop(32, 4), v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize(MEAN, STD)]
IN_BULK = {
    "usual": USUAL,
    "second version": [v2.RandomCrop(32, 4, padding_mode="reflect"), *FLOATS, v2.RandomVerticalFlip(0.3)],
    "one side, drawn twice": [v1.RandomCrop((32, 20)), v1.RandomVerticalFlip(0.1), v1.PILToTensor()],
    "one side, drawn once": [v2.RandomCrop((32, 20)), v2.ToImage()],
    "too many draws to plan ahead": [v1.RandomCrop(30, 4), v1.RandomCrop(20), v1.ToTensor()],
    "no room to move": [v1.Resize(20), v1.RandomCrop(20), v1.RandomHorizontalFlip(), v1.ToTensor()],
    "on tensors": [v1.ToTensor(), v1.Normalize(MEAN, STD), v1.RandomCrop(30, (1, 2), fill=0.5)],
    "pretrained": [models.ResNet18_Weights.DEFAULT.transforms(crop_size=24, resize_size=40)],
}
RECORDED = {
    "jitter": [v1.ColorJitter(0.4), v1.ToTensor()],
    "all of jitter": [v1.ColorJitter(0.4, 1.5, 0.4, 0.5), v1.RandomHorizontalFlip(0.3), v1.ToTensor()],
    "grey of grey": [v1.Grayscale(), v1.ToTensor(), v1.Grayscale(3)],
    "negative padding": [v1.ToTensor(), v2.Pad([-1, 2, 0, -1], padding_mode="reflect")],
    "resized floats": [v1.ToTensor(), v1.Resize(20)],
    "padded floats": [*FLOATS, v2.Pad(2)],
    "too small": [v1.RandomCrop(40, pad_if_needed=True), v1.ToTensor()],
}


@pytest.mark.parametrize("name", [*IN_BULK, *RECORDED])
def test_without_workers(tmp_path, name):
    dataset = cifar(tmp_path, 26, v1.Compose({**IN_BULK, **RECORDED}[name]))
    compare_passes(dataset, 7, shuffle=True, whole=name in IN_BULK)


@pytest.mark.parametrize("persistent", [False, True])
def test_each_workers_draws_go_on_as_under_pytorch(tmp_path, persistent):
    parts = [
        cifar(tmp_path, 30, v1.Compose(steps)) for steps in (USUAL, IN_BULK["second version"], USUAL[1:])
    ]
    dataset = data.ConcatDataset(parts) if persistent else parts[0]

    def script(kind):
        loader = kind(dataset, 5, True, num_workers=2, persistent_workers=persistent)
        assert kind is not DataLoader or "whole data set" in loader.explain()
        return [
            list(itertools.islice(loader, stop)) for stop in ((None, 3, 0, None) if persistent else (2, None))
        ]

    compare(script)


def seed_from_id(worker):
    torch.manual_seed(worker + 5)


def mixed(samples):
    facts = [(type(image), image.stride(), type(label)) for image, label in samples]
    mix = v2.RandomChoice([v2.MixUp(num_classes=30), v2.CutMix(num_classes=30)])
    return mix(*data.default_collate(samples)), str(facts)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "name, options, whole",
    [
        ("usual", {"collate_fn": mixed}, True),
        ("second version", {"collate_fn": mixed}, False),
        ("second version", {"worker_init_fn": seed_from_id}, True),
    ],
)
def test_users_functions_run_between_the_bulk_draws(tmp_path, name, options, whole, workers):
    dataset = cifar(tmp_path, 30, v1.Compose(IN_BULK[name]))
    compare_passes(dataset, 7, passes=1, shuffle=True, num_workers=workers, whole=whole, **options)


@pytest.mark.parametrize(
    "edit",
    [
        lambda steps, patches: steps.pop(0),
        lambda steps, patches: setattr(steps[1], "p", 1.0),
        lambda steps, patches: steps[3].mean.reverse(),
        lambda steps, patches: steps[1].register_forward_hook(lambda _, __, image: image.rotate(9)),
        lambda steps, patches: patches.setattr(v1.RandomHorizontalFlip, "forward", lambda _, image: image),
        lambda steps, patches: patches.setattr(functional, "hflip", functional.vflip),
    ],
)
def test_without_workers_an_edit_to_the_chain_counts_from_the_next_batch(tmp_path, edit):
    def script(kind):
        steps = [*copy.deepcopy(USUAL[:3]), v1.Normalize(list(MEAN), STD)]
        iterator = iter(kind(cifar(tmp_path, 24, v1.Compose(steps)), 8))
        with pytest.MonkeyPatch.context() as patches:
            first = next(iterator)
            edit(steps, patches)
            return [first, *iterator]

    compare(script)


def test_so_does_an_edit_to_a_tensor_of_means(tmp_path):
    def script(kind):
        normalize = v1.Normalize(torch.zeros(3), STD)
        loader = kind(cifar(tmp_path, 24, v1.Compose([v1.ToTensor(), normalize])), 8)
        return [(batch, normalize.mean.add_(0.1).clone()) for batch in loader]

    compare(script)


def test_grey_images(tmp_path):
    chain = v1.Compose([v1.RandomCrop(28, 2), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    compare_passes(mnist(tmp_path, transform=chain), whole=True)


def test_large_batches_are_shared_among_threads(tmp_path):
    compare_passes(cifar(tmp_path, 9, v1.Compose([v1.Resize(400), *USUAL[1:]])), 9, passes=1, whole=True)


def test_two_loaders_can_be_paired_by_seeding_before_each_batch(tmp_path):
    first, second = (iter(DataLoader(cifar(tmp_path, 8, v1.Compose(USUAL)), 4)) for _ in range(2))
    torch.manual_seed(1)
    images, _ = next(first)
    torch.manual_seed(1)
    assert torch.equal(images, next(second)[0])


def test_replaced_functions_are_used(tmp_path, monkeypatch):
    dataset = cifar(tmp_path, 8, v1.Compose(USUAL))
    compare_passes(dataset, whole=True)
    monkeypatch.setattr(functional, "hflip", functional.vflip)
    monkeypatch.setattr(functional, "to_tensor", lambda image: functional.pil_to_tensor(image).float())
    compare_passes(dataset, whole=False)


def test_so_is_one_of_the_librarys_functions_in_the_place_of_another(tmp_path, monkeypatch):
    monkeypatch.setattr(functional, "to_tensor", functional.pil_to_tensor)
    compare_passes(cifar(tmp_path, 8, v1.Compose(USUAL[:3])), whole=False)


@pytest.mark.parametrize(
    "steps", [[], [v1.Resize(8)], [v1.Normalize(MEAN, STD)], [v1.ToTensor(), v1.ToTensor()]]
)
def test_a_chain_that_fails_under_pytorch_fails(tmp_path, steps):
    with pytest.raises(TypeError):
        list(DataLoader(cifar(tmp_path, 8, v1.Compose(steps)), 8))


def test_another_default_dtype(tmp_path):
    torch.set_default_dtype(torch.float64)
    try:
        compare_passes(cifar(tmp_path, 8, v1.Compose(USUAL)))
    finally:
        torch.set_default_dtype(torch.float32)
