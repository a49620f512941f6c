"""`install`, and the loaders that other libraries build under it."""

import sys

import pytest
import torch
from torch.utils import data
from torchvision import datasets, transforms

import feedline.torch
from feedline.torch import DataLoader
from tests.support.dropin import assert_equal, photographs

PyTorchs = data.DataLoader
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def install():
    """It is undone afterwards, which users have no need of."""
    yield feedline.torch.install
    DataLoader._is_installed = False
    DataLoader._abc_caches_clear()
    for subclass in DataLoader.__subclasses__():
        subclass.__bases__ = tuple(PyTorchs if base is DataLoader else base for base in subclass.__bases__)
    for name, module in list(sys.modules.items()):
        is_ours = name.startswith(("feedline", "tests"))
        if not is_ours and getattr(module, "__dict__", {}).get("DataLoader") is DataLoader:
            module.DataLoader = PyTorchs


def test_older_loaders_and_classes_still_pass_for_loaders(install):
    older, subclass = PyTorchs(range(4)), type("Mine", (PyTorchs,), {})
    assert not isinstance(older, DataLoader)
    install(), install()
    assert torch.utils.data.DataLoader is torch.utils.data.dataloader.DataLoader is DataLoader
    assert isinstance(older, data.DataLoader) and not isinstance(older, subclass)
    assert subclass(range(4)).explain().startswith("Feedline") and len(list(older)) == 4


def under_accelerate(folder):
    from accelerate import Accelerator

    return Accelerator(cpu=True).prepare(data.DataLoader(folder, 4, shuffle=True))


def under_opacus(folder):
    from opacus.data_loader import DPDataLoader

    return DPDataLoader.from_data_loader(data.DataLoader(folder, 4))


def under_timm(folder):
    import timm

    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "random", "num_workers": 1}
    dataset = timm.data.ImageDataset(str(folder.root))
    return timm.data.create_loader(dataset, 96, 4, True, device=torch.device("cpu"), **options)


def under_the_trainer(folder):
    import transformers

    def collate(samples):
        return {"input": torch.stack([image for image, _ in samples])}

    arguments = transformers.TrainingArguments(folder.root / "out", use_cpu=True, report_to=[])
    return transformers.Trainer(torch.nn.Linear(1, 1), arguments, collate, folder).get_train_dataloader()


@pytest.mark.parametrize("build", [under_accelerate, under_opacus, under_timm, under_the_trainer])
def test_other_libraries_loaders_are_recorded(tmp_path, install, build):
    chain = transforms.Compose([transforms.RandomResizedCrop(96), transforms.ToTensor()])
    folder = datasets.ImageFolder(photographs(tmp_path), chain)

    def batches():
        torch.manual_seed(0)
        loader = build(folder)
        return loader, list(loader)

    _, theirs = batches()
    install()
    loader, ours = batches()
    assert_equal(ours, theirs)
    inner = getattr(loader, "loader", loader)
    assert inner._passes._notes.deferred > 0 and "forced" not in inner.explain()
