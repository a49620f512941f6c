"""A partition in figures."""

import math
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.native.jit import kernel
from feedline.partition.dealing import Groups
from feedline.partition.labels import Labelling
from feedline.partition.recipe import Recipe
from feedline.printing import html_table, printable

_DISTANCES = ("total_variation", "hellinger", "jensen_shannon")


class Summary(dict[str, Any]):
    """Plain data that goes into JSON as it is, and prints as a table."""

    def __repr__(self) -> str:
        lines = self.lines()
        width = max(len(title) for title, _ in lines)
        return "\n".join(f"{title:<{width}}  {printable(text)}" for title, text in lines)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        return html_table(self.lines())

    def lines(self) -> list[tuple[str, str]]:
        unused = f", and {self['unused_rows']:,} with no client" if self["unused_rows"] else ""
        empty = f", {self['empty_clients']:,} of them empty" if self["empty_clients"] else ""
        lines = [
            ("Split", self["split"]),
            ("Clients", f"{self['clients']:,}{empty}"),
            ("Rows", f"{self['rows']:,}{unused}"),
            ("Rows a client", spread_text(self["sizes"])),
        ]
        if self["heterogeneity"]:
            distances = "total variation {:.3f}, Hellinger {:.3f}, Jensen-Shannon {:.3f}"
            lines += [
                ("Classes", f"{self['classes']:,} in column {self['by']!r}"),
                ("Classes a client", spread_text(self["classes_per_client"])),
                ("Heterogeneity", distances.format(*(self["heterogeneity"][name] for name in _DISTANCES))),
            ]
        if self["repair"] and self["repair"]["rows_moved"]:
            repair = "{rows_moved:,} rows moved to bring {clients_topped_up:,} clients up to {min_size:,}"
            lines.append(("Repair", repair.format(**self["repair"])))
        return lines


def summarise(
    recipe: Recipe, rows: Array, offsets: Array, length: int, by: str | None, labels: Labelling | None
) -> Summary:
    """`length` is the data set's. Without `labels`, the figures that need them are None."""
    sizes = np.diff(offsets)
    summary = Summary(
        split=str(recipe),
        clients=len(sizes),
        empty_clients=int((sizes == 0).sum()),
        rows=len(rows),
        unused_rows=length - len(rows),
        sizes=spread_of(sizes),
        repair=recipe.repair and dict(recipe.repair),
        by=by,
        classes=None,
        classes_per_client=None,
        heterogeneity=None,
    )
    codes, offsets = labels.held_by(Groups(rows, offsets)) if labels else (rows[:0], offsets)
    if len(codes):
        pooled = np.bincount(codes) / len(codes)
        held, distances = _compare(codes, offsets, pooled)
        summary.update(
            classes=int(np.count_nonzero(pooled)),
            classes_per_client=spread_of(held),
            heterogeneity=dict(zip(_DISTANCES, (distances / len(codes)).tolist(), strict=True)),
        )
    return summary


def spread_of(values: Array) -> dict[str, float]:
    return {
        "min": int(values.min()),
        "median": float(np.median(values)),
        "mean": float(values.mean()),
        "max": int(values.max()),
    }


def spread_text(spread: dict[str, float]) -> str:
    if spread["min"] == spread["max"]:
        return f"{spread['min']:,}"
    return "{min:,} to {max:,}, median {median:,.10g}".format(**spread)


@kernel
def _compare(codes: Array, offsets: Array, pooled: Array) -> tuple[Array, Array]:
    """Each client's number of classes, and the sums of its distances from the pooled mix times its size.

    Only the classes that a client holds are visited. The others add up to `absent` of the pooled mix.
    """
    held, totals = np.zeros(len(offsets) - 1, np.int64), np.zeros(3)
    counts = np.zeros(len(pooled), np.int64)
    for client in range(len(held)):
        own = codes[offsets[client] : offsets[client + 1]]
        for code in own:
            counts[code] += 1
        absent, gap, root_gap, divergence = 1.0, 0.0, 0.0, 0.0
        for code in own:
            if counts[code]:
                share, usual = counts[code] / len(own), pooled[code]
                middle = (share + usual) / 2
                counts[code] = 0
                held[client] += 1
                absent -= usual
                gap += abs(share - usual)
                root_gap += (math.sqrt(share) - math.sqrt(usual)) ** 2
                divergence += share * math.log2(share / middle) + usual * math.log2(usual / middle)
        absent = absent if absent > 1e-13 else 0.0
        totals[0] += len(own) * (gap + absent) / 2
        totals[1] += len(own) * math.sqrt((root_gap + absent) / 2)
        totals[2] += len(own) * max(divergence + absent, 0.0) / 2
    return held, totals
