"""Measure Feedline beside its peers, and print one table."""

import argparse
import fnmatch
import importlib
import json
import os
import pkgutil
import signal
import sys
from pathlib import Path

from benchmarks import inputs, report, suites
from benchmarks.runner import Runner


def discover():
    """Every suite's module, by name."""
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    return {name: importlib.import_module(f"{suites.__name__}.{name}") for name in names}


def choose(modules, patterns):
    """(suite name, row) for the rows asked for, or for every suite that is not `ON_REQUEST`."""
    rows = [(suite, row) for suite, module in modules.items() for row in module.ROWS]
    if not patterns:
        return [(suite, row) for suite, row in rows if not getattr(modules[suite], "ON_REQUEST", False)]

    def matches(pattern, suite, row):
        return pattern == suite or fnmatch.fnmatchcase(row.name, pattern)

    for pattern in patterns:
        if not any(matches(pattern, *pair) for pair in rows):
            sys.exit(f"No row or suite is called {pattern!r}: --list shows them.")
    return [pair for pair in rows if any(matches(pattern, *pair) for pattern in patterns)]


def parse(arguments):
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ROW_OR_SUITE", help="wildcards match rows; '*' is all")
    parser.add_argument("--list", action="store_true", help="name the suites and their rows")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save all figures, hardware and versions")
    parser.add_argument("--images", type=Path, metavar="FOLDER", help="real JPEG photographs to use")
    parser.add_argument("--check", action="store_true", help="exit with status 1 if a target is missed")
    parser.add_argument("--all-peers", dest="peers", action="store_const", const="all", help="slow ones too")
    parser.add_argument("--no-peers", dest="peers", action="store_const", const="none", help="Feedline alone")
    return parser.parse_args(arguments)


def main(arguments=None):
    options, modules = parse(arguments), discover()
    if options.list:
        for suite, module in modules.items():
            print(f"{suite}: {' '.join(row.name for row in module.ROWS)}")
        return 0
    if options.images:
        os.environ[inputs.IMAGES_VARIABLE] = str(options.images.absolute())
    run = {"machine": report.machine(), "photographs": inputs.describe_photographs(), "rows": []}
    runner = Runner(peers=options.peers or "fast", progress=lambda text: print(text, file=sys.stderr))
    for suite, row in choose(modules, options.names):
        result = {"suite": suite, **runner.judge(row)}
        run["rows"].append(result)
        for side in [result["feedline"], *result["peers"]]:
            if "failed" in side:
                print(side["failed"], file=sys.stderr)
        if options.json:
            options.json.write_text(json.dumps(run, indent=1))
    report.show(run)
    failed = any("failed" in result["feedline"] for result in run["rows"])
    return int(failed or (options.check and any(result["met"] is False for result in run["rows"])))


if __name__ == "__main__":
    # Unwinding stops the measurement in progress, which has a process group of its own.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    sys.exit(main())
