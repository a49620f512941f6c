"""A partition as a picture: stacked bars over a heat map. Only this module needs Matplotlib."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.aliases import Array, PathLike
from feedline.partition.dealing import Groups, repeated, selected
from feedline.partition.ids import Ids
from feedline.partition.labels import Labelling, cross_count
from feedline.printing import printable

# Clients: up to the first each is named, and up to the second each is drawn.
_NAMED_CLIENTS, _DRAWN_CLIENTS = 40, 1000
# Classes: up to the first each is named, and past the second they are drawn in bands.
_NAMED_CLASSES, _DRAWN_CLASSES = 20, 100
# Where a colour bar stands, in fractions of its panel.
_KEY = (1.012, 0, 0.015, 1)


class _Table(NamedTuple):
    counts: Array
    """Clients by classes, or by bands of classes."""
    single: Array
    """Clients by classes: all of them, or the first of each band."""
    classes: list[str]
    clients: list[str] | None
    client_title: str
    bars_title: str
    map_title: str
    unit: str


def draw(
    split: Groups, ids: Ids, labels: Labelling, title: str, kind: str, path: PathLike | None, ax: Any
) -> Any:
    """`ax` is None, or the caller's axes: one for each panel of `kind`."""
    panels = {"both": [_bars, _heat_map], "bars": [_bars], "heatmap": [_heat_map]}[kind]
    if ax is not None and np.size(ax) != len(panels):
        raise ValueError(f"kind={kind!r} needs {len(panels)} axes, but ax has {np.size(ax)}")
    try:
        import matplotlib
    except ImportError as error:
        raise ImportError("plots need Matplotlib: pip install 'feedline[plot]'") from error
    table = _table(split, ids, labels)
    # Ids and class names are text, whatever dollar signs they have.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9}):
        if ax is None:
            figure = _figure(path is None, figsize=(11, 1 + 3.1 * len(panels)), dpi=140, layout="constrained")
            axes = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
            figure.suptitle(title, fontsize=11, wrap=True)
        else:
            axes = np.ravel(ax)
            axes[0].set_title(title, wrap=True)
            figure = axes[0].figure.figure  # The outermost, if the axes are in a subfigure.
        for panel, own in zip(panels, axes, strict=True):
            panel(own, table)
        for own in axes[-1:] if ax is None else axes:
            _name_clients(own, table)
        if path is not None:
            figure.savefig(path)
    return figure


def _name_clients(axes: Any, table: _Table) -> None:
    axes.set(xlabel=table.client_title, xlim=(-0.5, len(table.counts) - 0.5))
    names = table.clients or []
    is_upright = sum(len(name) + 2 for name in names) < 14 * axes.bbox.width / axes.figure.dpi + 30
    axes.set_xticks(range(len(names)), names, rotation=0 if is_upright else 90)


def _figure(to_show: bool, **options: Any) -> Any:
    """A figure for a file stays out of pyplot, which would keep it alive and might open a window."""
    if to_show:
        from matplotlib import pyplot

        return pyplot.figure(**options)
    from matplotlib.figure import Figure

    return Figure(**options)


def _table(split: Groups, ids: Ids, labels: Labelling) -> _Table:
    shown, count = min(len(ids), _DRAWN_CLIENTS), len(labels.names)
    codes, offsets = labels.held_by(selected(split, np.arange(shown) * len(ids) // shown))
    owners, step = repeated(np.diff(offsets)), max(-(-count // _DRAWN_CLASSES), 1)
    names, titles = labels.names, ("Class", "Class")
    if step > 1:
        # A band of unrelated classes would average out their skew, and make any split look IID.
        order = _by_main_client(owners, codes, shown, count)
        codes, names = np.argsort(order)[codes], [names[code] for code in order[::step]]
        titles = (f"Classes by main client, {step:,} to a band", f"One class in {step:,}, by main client")
    counts = cross_count(owners, codes // step, shown, len(names))
    firsts = codes % step == 0
    single = cross_count(owners[firsts], codes[firsts] // step, shown, len(names))
    unit = "rows" if labels.offsets is None else "labels"
    if len(ids) <= _NAMED_CLIENTS:
        return _Table(counts, single, _shortened(names), _shortened(ids), "Client", *titles, unit)
    # In the order of their ids, this many clients look like noise.
    order = np.lexsort((-counts.sum(axis=1), counts.argmax(axis=1)))
    which = f"{shown:,} of {len(ids):,}" if shown < len(ids) else f"{shown:,}"
    client_title = f"{which} clients, by main class and then size"
    return _Table(counts[order], single[order], _shortened(names), None, client_title, *titles, unit)


def _by_main_client(owners: Array, codes: Array, clients: int, classes: int) -> Array:
    """The classes, in the order of the clients that have most of them."""
    cells, counts = np.unique(codes.astype(np.int64) * clients + owners, return_counts=True)
    cells = cells[np.argsort(-counts, kind="stable")]
    held, largest = np.unique(cells // clients, return_index=True)
    main = np.full(classes, clients)
    main[held] = cells[largest] % clients
    return np.argsort(main, kind="stable")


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
    axes.set(ylabel=table.unit.title(), ylim=(0, 1.03 * max(tops.max(), 1)))
    axes.spines[["top", "right"]].set_visible(False)
    if count <= _NAMED_CLASSES:
        placing = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False, "labelspacing": 0.2}
        legend = axes.legend(layers[::-1], ["class"] * count, fontsize=8, **placing)
        # Named afterwards, since Matplotlib 3.8 leaves out labels that begin with an underscore.
        for text, name in zip(legend.get_texts(), table.classes[::-1], strict=True):
            text.set_text(name)
    else:
        scale = cm.ScalarMappable(colors.Normalize(-0.5, count - 0.5), colors.ListedColormap(palette))
        key = axes.figure.colorbar(scale, axes.inset_axes(_KEY), label=table.bars_title)
        key.set_ticks(_ticks(table.classes)[0], labels=_ticks(table.classes)[1])


def _heat_map(axes: Any, table: _Table) -> None:
    shares = 100 * table.single.T / np.maximum(table.counts.sum(axis=1), 1)
    # A few clients with one row would otherwise set the scale for all.
    darkest = np.percentile(shares[shares > 0], 99) if shares.any() else 100
    style = {"cmap": "Blues", "aspect": "auto", "origin": "lower", "interpolation": "nearest"}
    picture = axes.imshow(shares, vmin=0, vmax=darkest, **style)
    axes.set_yticks(*_ticks(table.classes))
    axes.set_ylabel(table.map_title)
    beyond = "max" if shares.max() > darkest else "neither"
    axes.figure.colorbar(
        picture, axes.inset_axes(_KEY), label=f"% of the client's {table.unit}", extend=beyond
    )
    if max(shares.shape) <= _NAMED_CLASSES:
        for client, code in np.argwhere(table.counts):
            colour = "white" if shares[code, client] > 0.6 * darkest else "black"
            text = f"{table.counts[client, code]:,}"
            axes.text(client, code, text, ha="center", va="center", color=colour, fontsize=7)
