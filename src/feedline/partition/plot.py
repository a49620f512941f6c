"""A partition as a picture: stacked bars over a heat map. Only this module needs Matplotlib."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.errors import one_of
from feedline.partition.dealing import Groups, repeated, selected
from feedline.partition.ids import Ids
from feedline.partition.labels import Labelling, cross_count
from feedline.printing import printable

# Clients: up to the first each is named, and up to the second each is drawn.
_NAMED_CLIENTS, _DRAWN_CLIENTS = 40, 1000
# Classes: up to the first each is named, and past the second neighbours are merged.
_NAMED_CLASSES, _DRAWN_CLASSES = 20, 100
# Where a colour bar stands, in fractions of its panel.
_KEY = (1.012, 0, 0.015, 1)


class _Table(NamedTuple):
    counts: Array
    """Clients by classes, as drawn."""
    classes: list[str]
    clients: list[str] | None
    client_title: str
    class_title: str


def draw(split: Groups, ids: Ids, labels: Labelling, title: str, kind: str, path: PathLike | None) -> Any:
    one_of("kind", kind, ("both", "bars", "heatmap"))
    try:
        import matplotlib
    except ImportError as error:
        raise ImportError("plots need Matplotlib: pip install 'feedline[plot]'") from error
    table = _table(split, ids, labels)
    panels = {"both": [_bars, _heat_map], "bars": [_bars], "heatmap": [_heat_map]}[kind]
    # Ids and class names are text, whatever dollar signs they have.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9}):
        figure = _figure(path is None, figsize=(11, 1 + 3.1 * len(panels)), dpi=140, layout="constrained")
        axes = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        for panel, own in zip(panels, axes, strict=True):
            panel(own, table)
        figure.suptitle(title, fontsize=11, wrap=True)
        axes[-1].set(xlabel=table.client_title, xlim=(-0.5, len(table.counts) - 0.5))
        if table.clients:
            upright = sum(len(name) + 2 for name in table.clients) < 150
            axes[-1].set_xticks(range(len(table.clients)), table.clients, rotation=0 if upright else 90)
        else:
            axes[-1].set_xticks([])
        if path is not None:
            figure.savefig(path)
    return figure


def _figure(to_show: bool, **options: Any) -> Any:
    """A figure for a file stays out of pyplot, which would keep it alive and might open a window."""
    if to_show:
        from matplotlib import pyplot

        return pyplot.figure(**options)
    from matplotlib.figure import Figure

    return Figure(**options)


def _table(split: Groups, ids: Ids, labels: Labelling) -> _Table:
    shown = min(len(ids), _DRAWN_CLIENTS)
    rows, offsets = selected(split, np.arange(shown) * len(ids) // shown)
    step = max(-(-len(labels.names) // _DRAWN_CLASSES), 1)
    names = _shortened(labels.names[::step])
    counts = cross_count(repeated(np.diff(offsets)), labels.codes[rows] // step, shown, len(names))
    class_title = "Class" if step == 1 else f"Classes, {step:,} to a band"
    if len(ids) <= _NAMED_CLIENTS:
        return _Table(counts, names, _shortened(ids), "Client", class_title)
    # In the order of their ids, this many clients look like noise.
    order = np.lexsort((-counts.sum(axis=1), counts.argmax(axis=1)))
    which = f"{shown:,} of {len(ids):,}" if shown < len(ids) else f"{shown:,}"
    return _Table(counts[order], names, None, f"{which} clients, by main class and then size", class_title)


def _shortened(names: Sequence[Any]) -> list[str]:
    return [text if len(text) <= 22 else f"{text[:12]}…{text[-9:]}" for text in map(printable, names)]


def _ticks(names: list[str]) -> tuple[range, list[str]]:
    step = -(-len(names) // _NAMED_CLASSES)
    return range(0, len(names), step), names[::step]


def _bars(axes: Any, table: _Table) -> None:
    from matplotlib import cm, colormaps, colors, patches

    count, places = len(table.classes), np.arange(len(table.counts))
    if count <= _NAMED_CLASSES:
        palette = colormaps["tab10" if count <= 10 else "tab20"](np.arange(count))
    else:
        palette = colormaps["turbo"](np.linspace(0, 1, count))
    tops = table.counts.cumsum(axis=1)
    half = 0.4 if table.clients else 0.5
    edges = np.stack([places - half, places + half], axis=1).reshape(-1)
    layers = []
    for code in range(count):
        # One outline a class, pinched to nothing between the bars: a rectangle a cell takes minutes to draw.
        heights = np.zeros((2, len(edges) - 1))
        heights[:, ::2] = tops[:, code], tops[:, code] - table.counts[:, code]
        style = {"fill": True, "color": palette[code], "linewidth": 0, "antialiased": False}
        layers.append(axes.add_artist(patches.StepPatch(heights[0], edges, baseline=heights[1], **style)))
    axes.set(ylabel="Rows", ylim=(0, 1.03 * max(tops.max(), 1)))
    axes.spines[["top", "right"]].set_visible(False)
    if count <= _NAMED_CLASSES:
        placing = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False, "labelspacing": 0.2}
        legend = axes.legend(layers[::-1], ["class"] * count, fontsize=8, **placing)
        # Named afterwards, since Matplotlib 3.8 leaves out labels that begin with an underscore.
        for text, name in zip(legend.get_texts(), table.classes[::-1], strict=True):
            text.set_text(name)
    else:
        scale = cm.ScalarMappable(colors.Normalize(-0.5, count - 0.5), colors.ListedColormap(palette))
        key = axes.figure.colorbar(scale, axes.inset_axes(_KEY), label=table.class_title)
        key.set_ticks(_ticks(table.classes)[0], labels=_ticks(table.classes)[1])


def _heat_map(axes: Any, table: _Table) -> None:
    shares = 100 * table.counts.T / np.maximum(table.counts.sum(axis=1), 1)
    # A few clients with one row would otherwise set the scale for all.
    darkest = np.percentile(shares[shares > 0], 99) if shares.any() else 100
    style = {"cmap": "Blues", "aspect": "auto", "origin": "lower", "interpolation": "nearest"}
    picture = axes.imshow(shares, vmin=0, vmax=darkest, **style)
    axes.set_yticks(*_ticks(table.classes))
    axes.set_ylabel(table.class_title)
    beyond = "max" if shares.max() > darkest else "neither"
    axes.figure.colorbar(picture, axes.inset_axes(_KEY), label="% of the client's rows", extend=beyond)
    if max(shares.shape) <= _NAMED_CLASSES:
        for client, code in np.argwhere(table.counts):
            colour = "white" if shares[code, client] > 0.6 * darkest else "black"
            text = f"{table.counts[client, code]:,}"
            axes.text(client, code, text, ha="center", va="center", color=colour, fontsize=7)
