"""`feedline inspect`: what a data set holds."""

import math
from typing import Any

import numpy as np

from feedline.cli import output
from feedline.cli.documents import document_facts, document_lines
from feedline.cli.measuring import measure
from feedline.cli.scanning import some_rows
from feedline.cli.sources import WINDOW, DataArgument
from feedline.columns.encoded import DecodingColumn
from feedline.data.dataset import Dataset
from feedline.data.display import kind_of
from feedline.partition.categories import categories, has_one_value, is_real, scalars
from feedline.partition.labels import has_classes, labelling
from feedline.partition.summary import spread_of, spread_text
from feedline.printing import counted, printable
from feedline.read.audit import objects_by_class

_SAMPLE = 2000
_MOST_BYTES_MEASURED_WHOLE = 1 << 30
_MOST_CLASSES_LISTED = 30


def inspect(
    source: DataArgument, split: str | None, sample: int | None, tokenizer: str, length: int, as_json: bool
) -> None:
    dataset = source.open(split)
    corpus = source.corpus
    report = {
        "data": str(source),
        "split": source.chosen(split),
        "splits": source.splits,
        "rows": len(dataset),
        "columns": {name: kind_of(dataset.source(name).column) for name in dataset.columns},
        "text": corpus and {"tokens": len(corpus), "vocabulary": corpus.vocab and len(corpus.vocab)},
        "documents": document_facts(dataset, tokenizer, length, sample),
        "objects": _objects(dataset) or None,
        "images": _images(dataset, sample) if "image" in dataset.columns and len(dataset) else None,
        "clients": _clients(dataset) if "client" in dataset.columns and len(dataset) else None,
        "classes": _classes(dataset) if "label" in dataset.columns and len(dataset) else None,
    }
    report["deciles"] = None
    if (
        report["classes"]
        and has_one_value(dataset.source("label").column)
        and is_real(scalars(dataset, "label"))
    ):
        report.update(deciles=report["classes"], classes=None)
    if as_json:
        output.say_json(report)
    else:
        _show(report)


def _images(dataset: Dataset, sample: int | None) -> dict[str, Any]:
    column = dataset.source("image").column
    if sample is None:
        size = len(dataset) * math.prod(column.shape) * column.dtype.itemsize
        sample = _SAMPLE if isinstance(column, DecodingColumn) or size > _MOST_BYTES_MEASURED_WHOLE else 0
    found = measure(dataset.source("image"), some_rows(len(dataset), sample or len(dataset)))
    return {
        "measured": len(found.sizes),
        "unreadable": found.unreadable,
        "height": spread_of(found.sizes[:, 0]) if len(found.sizes) else None,
        "width": spread_of(found.sizes[:, 1]) if len(found.sizes) else None,
        "mean": [value if math.isfinite(value) else None for value in found.mean.tolist()],
        "std": [value if math.isfinite(value) else None for value in found.std.tolist()],
    }


def _clients(dataset: Dataset) -> dict[str, Any]:
    sizes = categories(dataset, "client", keep_empty=True).sizes
    return {"count": len(sizes), "rows": spread_of(sizes)}


def _objects(dataset: Dataset) -> list[dict[str, Any]]:
    return [{"name": str(name), "objects": count} for name, count in objects_by_class(dataset).items()]


def _classes(dataset: Dataset) -> list[dict[str, Any]] | None:
    """Real numbers are counted by decile. An id that has neither a name nor a row is no class."""
    column = dataset.source("label").column
    if column.kind != "values" or not has_classes(dataset, "label"):
        return None
    try:
        codes, names, _ = labelling(dataset, "label")
    except ValueError as error:
        output.note(f"warning: the labels cannot be counted: {error}")
        return None
    counts, named = np.bincount(codes, minlength=len(names)).tolist(), len(dataset.classes or ())
    return [
        {"name": name, "rows": count}
        for code, (name, count) in enumerate(zip(names, counts, strict=True))
        if count or code < named
    ]


def _show(report: dict[str, Any]) -> None:
    others = [split for split in report["splits"] if split != report["split"]]
    lines = [
        ("Data", report["data"]),
        ("Split", report["split"] + (f" (also {', '.join(others)})" if others else "")),
        ("Rows", f"{report['rows']:,}" + (f" windows of up to {WINDOW} tokens" if report["text"] else "")),
    ]
    for number, (name, kind) in enumerate(report["columns"].items()):
        lines.append(("" if number else "Columns", f"{name}: {kind}"))
    if text := report["text"]:
        vocabulary = f", from a vocabulary of {text['vocabulary']:,}" if text["vocabulary"] else ""
        lines.append(("Tokens", f"{text['tokens']:,}{vocabulary}"))
    if documents := report["documents"]:
        lines += document_lines(documents)
    if objects := report["objects"]:
        total = sum(item["objects"] for item in objects)
        lines.append(("Objects", f"{total:,}, {total / report['rows']:.1f} an image"))
    if images := report["images"]:
        lines += _image_lines(images, report["rows"])
    if clients := report["clients"]:
        lines += [("Clients", f"{clients['count']:,}"), ("Rows a client", spread_text(clients["rows"]))]
    if classes := report["classes"]:
        sizes = np.array([item["rows"] for item in classes])
        lines += [("Classes", f"{len(classes):,}"), ("Rows a class", spread_text(spread_of(sizes)))]
    output.say_table(lines)
    if balance := classes or report["deciles"]:
        output.say()
        _show_balance("Class" if classes else "Label", balance, "rows", report["rows"])
    if objects:
        output.say()
        _show_balance("Class", objects, "objects", total)


def _image_lines(images: dict[str, Any], rows: int) -> list[tuple[str, str]]:
    lines = []
    if images["measured"]:
        lines += [("Height", spread_text(images["height"])), ("Width", spread_text(images["width"]))]
        for title, key in (("Mean", "mean"), ("Deviation", "std")):
            lines.append(
                (title, ", ".join("NaN" if value is None else f"{value:.4f}" for value in images[key]))
            )
    if (tried := images["measured"] + len(images["unreadable"])) < rows:
        lines.append(("Measured on", f"{counted(tried, 'image')} at random; --sample 0 takes all"))
    if images["unreadable"]:
        lines.append(
            ("Unreadable", f"{len(images['unreadable']):,} of {tried:,}; 'feedline check' lists them")
        )
    return lines


def _show_balance(title: str, classes: list[dict[str, Any]], unit: str, total: int) -> None:
    largest, ends = max(1, *(item[unit] for item in classes)), _MOST_CLASSES_LISTED // 3

    def line(item: dict[str, Any]) -> tuple[str, ...]:
        count = item[unit]
        return printable(item["name"], 40), f"{count:,}", f"{count / total:.1%}", output.bar(count / largest)

    if len(classes) <= _MOST_CLASSES_LISTED:
        lines = list(map(line, classes))
    else:
        ranked = sorted(classes, key=lambda item: -item[unit])
        gap = (f"... {len(classes) - 2 * ends:,} more", "", "", "")
        lines = [*map(line, ranked[:ends]), gap, *map(line, ranked[-ends:])]
    output.say_table(lines, (title, unit.capitalize(), "Share", ""), right=[1, 2])
