import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from tests.support.formats import write_folder
from tests.support.loaders import bytes_of
from tests.support.pictures import encoded, picture

pytestmark = pytest.mark.kernels

CHAINS = {
    "decoded pixels": [T.RandomResizedCrop(24), T.ColorJitter(0.4, 0.4, 0.4)],
    "Resize, CenterCrop": [T.Resize(40), T.CenterCrop(32), T.ToTensor(), T.Normalize([0.5], [0.2])],
    "Resize": [T.Resize(40, "bicubic"), T.RandomCrop(16, padding=30), T.RandomHorizontalFlip()],
    "Grayscale, Resize": [T.Grayscale(), T.Resize((30, 50)), T.RandomResizedCrop(12)],
    "CenterCrop": [T.CenterCrop(80), T.Lambda(lambda image, rng: 255 - image)],
    "Pad": [T.Pad(2), T.ToTensor(), T.Pad(1, fill=0.5), T.Resize((20, 20))],
}


@pytest.fixture
def folder(tmp_path):
    files = {f"{i % 3}/{i}.jpg": encoded(picture(90 + 7 * i, 200 - 6 * i, i)) for i in range(20)}
    return write_folder(tmp_path, files)


def epochs(folder, chain, count=3, **options):
    loader = fl.Loader(fl.read.image_folder(folder), 6, shuffle=True, seed=0, transform=chain, **options)
    return loader, [bytes_of(loader) for _ in range(count)]


@pytest.mark.parametrize("kept", CHAINS)
@pytest.mark.parametrize("cache", ["auto", 20_000, 300_000])
def test_a_cache_changes_no_pixel(folder, kept, cache):
    (folder / "1" / "4.jpg").write_bytes(encoded(picture(99, 99))[:2000])
    (folder / "2" / "5.jpg").write_bytes(b"")
    loader, cached = epochs(folder, CHAINS[kept], cache=cache, on_error="skip")
    assert cached == epochs(folder, CHAINS[kept], cache=False, on_error="skip")[1]
    assert f"{kept}\n" in loader.explain() and len(loader.errors) == 2


@pytest.mark.parametrize(("kept", "cache"), [("decoded pixels", "auto"), ("Resize, CenterCrop", 100_000)])
def test_what_is_cached_is_not_read_again(folder, kept, cache):
    expected = epochs(folder, CHAINS[kept], 6, cache=False)[1]
    loader, seen = epochs(folder, CHAINS[kept], cache=cache)
    loader.close()
    for file in folder.rglob("*.jpg"):
        file.unlink()
    assert seen + [bytes_of(loader) for _ in range(3)] == expected


def test_without_a_cache_every_epoch_reads_the_files(folder):
    loader, _ = epochs(folder, CHAINS["decoded pixels"], cache=False)
    loader.close()
    (folder / "0" / "3.jpg").unlink()
    with pytest.raises(fl.DataError, match=r"3\.jpg"):
        list(loader)


def test_clients_own_transforms_come_before_anything_is_settled(folder):
    clients = fl.partition.iid(fl.read.image_folder(folder), 2)
    options = {"per_round": 2, "batch_size": 5, "client_transform": lambda id: T.CenterCrop(50 + 20 * id)}
    cached, plain = (
        fl.Rounds(clients, transform=T.Resize(9), cache=cache, **options) for cache in ("auto", False)
    )
    for number in range(3):
        assert np.all([bytes_of(cached[number][id]) == bytes_of(plain[number][id]) for id in range(2)])
