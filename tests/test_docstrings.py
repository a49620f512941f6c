"""What `help()` shows: every public callable describes each parameter, has real types, and an example that runs."""

import doctest
import enum
import inspect
import re

import numpy as np
import pytest

import feedline as fl
import feedline.torch
from feedline.federated.cohort import Cohort


def public():
    """Functions, classes and their methods, by the name that users write."""
    names = {f"fl.{name}": getattr(fl, name) for name in fl.__all__}
    for module in (
        fl.catalog,
        fl.partition,
        fl.partition.sizes,
        fl.presets,
        fl.read,
        fl.text,
        fl.torch,
        fl.transforms,
    ):
        exported = getattr(module, "__all__", None) or [name for name in vars(module) if name[0] != "_"]
        own = {f"{module.__name__}.{name}": getattr(module, name) for name in exported}
        is_package = hasattr(module, "__path__")
        names |= {
            k: v for k, v in own.items() if is_package or getattr(v, "__module__", "") == module.__name__
        }
    names = {
        name: value for name, value in names.items() if inspect.isfunction(value) or inspect.isclass(value)
    }
    # The other classes' methods are for the engine.
    for kind in (fl.Dataset, fl.Loader, fl.Rounds, Cohort, fl.Clients, fl.text.Corpus, fl.text.Vocabulary):
        for name, method in inspect.getmembers(kind, inspect.isroutine):
            if name[0] != "_" and method.__module__.startswith("feedline"):
                names[f"{kind.__name__}.{name}"] = method
    return names


PUBLIC = public()


def parameters_of(value):
    if inspect.isclass(value) and issubclass(value, Exception | enum.Enum):
        return []
    return [each for each in inspect.signature(value).parameters.values() if each.name != "self"]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_described_and_typed(name):
    text = inspect.getdoc(PUBLIC[name]) or ""
    section = re.search(r"(?s)Parameters\n-+\n(.*?)(\n\w[\w ]+\n---|$)", text)
    headings = re.findall(r"(?m)^(\S[^:\n]*)(?: : .*)?\n    \S", section[1] if section else "")
    described = {part.strip("\\* ") for heading in headings for part in heading.split(",")}
    assert [each.name for each in parameters_of(PUBLIC[name]) if each.name not in described] == []
    if name == "feedline.torch.DataLoader":
        return  # Its signature is PyTorch's.
    assert [
        each.name
        for each in parameters_of(PUBLIC[name])
        if str(each.annotation).endswith(("Any", "_empty'>"))
    ] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, said = inspect.getdoc(PUBLIC[name]) or "", []
    example = doctest.DocTestParser().get_doctest(
        text, {"fl": fl, "T": fl.transforms, "np": np}, name, None, 0
    )
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, attempted = doctest.DocTestRunner(optionflags=flags).run(example, out=said.append)
    assert attempted and not failed, "".join(said) or "it has no example"
