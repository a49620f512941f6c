"""`feedline partition`: options become the arguments of a function of `fl.partition`."""

import inspect
import json
from pathlib import Path
from typing import Any

from feedline import partition as schemes
from feedline.cli import output
from feedline.cli.sources import DataArgument
from feedline.data.dataset import Dataset
from feedline.errors import one_of
from feedline.partition.clients import Clients

_SCHEMES = (
    *("iid", "dirichlet", "dirichlet-per-client", "dirichlet-two-level"),
    *("classes", "shards", "continuous", "by-column", "silos"),
)
_LAWS = ("linear", "square", "exponential", "power-law", "lognormal", "dirichlet")
_OTHER_FORMATS = (
    ".csv",
    ".tsv",
    ".txt",
    ".jsonl",
    ".yaml",
    ".yml",
    ".npy",
    ".pkl",
    ".pt",
    ".pth",
    ".parquet",
)
_USUAL_CLIENTS = 100


def partition(
    source: DataArgument,
    split: str | None,
    scheme: str | None,
    options: dict[str, Any],
    extra: list[str],
    load: Path | None,
    save: Path | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    given = {name: value for name, value in options.items() if value is not None} | dict(map(_setting, extra))
    if load is not None and (scheme or given.keys() - {"by"}):
        raise ValueError("--load shows a split that is already made: leave out the options that make one")
    if plot is not None:
        one_of("the ending of --plot", plot.suffix.lower(), (".png", ".pdf", ".svg", ".jpg"))
    if save is not None and save.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"--save writes .npz or .json, not {save.suffix}")
    dataset = source.open(split)
    clients = _made(dataset, scheme, given) if load is None else Clients.load(load, dataset)
    summary = clients.summary(given.get("by"))
    if save is not None:
        with output.writing(save):
            clients.save(save)
    if plot is not None:
        with output.writing(plot):
            clients.plot(plot, by=given.get("by"))
    written = {"saved": save and str(save), "plot": plot and str(plot)}
    if as_json:
        output.say_json(summary | written)
    else:
        output.say_table([*summary.lines(), *((key.title(), path) for key, path in written.items() if path)])


def _made(dataset: Dataset, scheme: str | None, given: dict[str, Any]) -> Clients:
    scheme = one_of("--scheme", (scheme or _implied(dataset, given)).replace("_", "-"), _SCHEMES)
    make = getattr(schemes, scheme.replace("-", "_"))
    parameters = dict(list(inspect.signature(make).parameters.items())[1:])
    arguments = {"num_clients": _USUAL_CLIENTS} if "num_clients" in parameters else {}
    # The summary counts by that column even where the scheme does not.
    arguments |= {name: value for name, value in given.items() if name != "by" or name in parameters}
    if scheme == "iid" and "column" in arguments:
        arguments["group"] = arguments.pop("column")
    if stray := [name for name in arguments if name not in parameters]:
        raise ValueError(f"{scheme} takes no {_flag(stray[0])}, only {', '.join(map(_flag, parameters))}")
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise ValueError(f"{scheme} needs {_flag(name)}")
        if isinstance(parameter.default, bool) and not isinstance(arguments.get(name, False), bool):
            raise ValueError(f"{_flag(name)} is true or false, not {arguments[name]!r}")
    if isinstance(law := arguments.get("sizes"), str):
        arguments["sizes"] = _sizes(law, arguments["num_clients"], arguments.get("seed", 0))
    return make(dataset, **arguments)


def _implied(dataset: Dataset, given: dict[str, Any]) -> str:
    if "alpha" in given:
        return "dirichlet-per-client" if "sizes" in given else "dirichlet"
    if "per_client" in given:
        return "classes"
    is_natural = "num_clients" not in given and ("column" in given or "client" in dataset.columns)
    return "by-column" if is_natural else "iid"


def _flag(name: str) -> str:
    if name in ("alpha", "per_client", "min_size", "sizes", "by", "column", "seed"):
        return f"--{name.replace('_', '-')}"
    return {"num_clients": "--clients", "group": "--column"}.get(name, f"--set {name}")


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"--set takes NAME=VALUE, as in balance=true, not {text!r}")
    try:
        return name.replace("-", "_"), json.loads(value.lower())
    except ValueError:
        return name.replace("-", "_"), value


def _sizes(text: str, count: int, seed: int) -> Any:
    name, _, value = text.partition(":")
    law = getattr(schemes.sizes, one_of("--sizes", name.replace("_", "-"), _LAWS).replace("-", "_"))
    signature = inspect.signature(law)
    seeded = {"seed": seed} if "seed" in signature.parameters else {}
    try:
        call = signature.bind(count, *([float(value)] if value else []), **seeded)
    except (TypeError, ValueError):
        form = name if len(signature.parameters) == 1 else f"{name}:NUMBER"
        raise ValueError(f"--sizes {text} should be written {form}") from None
    return law(*call.args, **call.kwargs)
