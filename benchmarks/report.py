"""The table, and the description of the machine that goes with it."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchmarks.workloads import CORES

_PACKAGES = ("feedline", "numpy", "numba", "simplejpeg", "pillow", "pyarrow", "h5py", "torch", "triton")


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    installed = {package.name.lower(): package.version for package in importlib.metadata.distributions()}
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": CORES,
        "memory_gb": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9, 1),
        "system": platform.platform(),
        "python": platform.python_version(),
        "versions": {name: installed[name] for name in _PACKAGES if name in installed},
    }


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def cells(result):
    ours, peer, target = result["feedline"], result["fastest"], result["target"]
    goal = {"ratio": "{:g}x", "minimum": ">= {:g}", "maximum": "<= {:g}"}[result["target_is"]]
    verdicts = {True: Text("yes", "green"), False: Text("NO", "bold red"), None: Text("")}
    beside = [side for side in result["beside"] if "value" in side]
    return [
        result["name"],
        number(ours["value"]) if "value" in ours else "FAILED" if "failed" in ours else "skipped",
        result["unit"] + "".join(f"; {side['name']} {number(side['value'])}" for side in beside),
        peer["name"] if peer else "none ran" if result["target_is"] == "ratio" else "",
        number(peer["value"]) if peer else "",
        f"{result['ratio']:.2f}x" if peer else "",
        "" if target is None else goal.format(target),
        verdicts[result["met"]],
    ]


def remarks(results):
    """Notes, skips and failures, each said once with the rows that it concerns."""
    rows_by_remark = {}
    for result in results:
        said = [result["note"]] if result["note"] else []
        for side in [result["feedline"], *result["peers"]]:
            if "skipped" in side:
                said.append(f"skipped {side['name']} ({side['skipped']})")
            elif "failed" in side:
                said.append(f"{side['name']} FAILED ({side['failed'].splitlines()[-1]})")
        for remark in said:
            rows_by_remark.setdefault(remark, []).append(result["name"])
    return [f"{', '.join(names)}: {remark}" for remark, names in rows_by_remark.items()]


def show(run):
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for heading in ("row", "Feedline", "unit", "fastest peer", "peer's", "ratio", "target", "met"):
        table.add_column(heading, justify="left" if heading in ("row", "unit", "fastest peer") else "right")
    results = run["rows"]
    for result, following in zip(results, [*results[1:], results[-1]], strict=True):
        table.add_row(*cells(result), end_section=result["suite"] != following["suite"])
    console = Console(width=160, markup=False, highlight=False)
    console.print("{processor}, {cores} cores, {memory_gb} GB; Python {python}".format(**run["machine"]))
    console.print(f"Photographs: {run['photographs']}\n")
    console.print(table)
    console.print("", *remarks(results), sep="\n")
