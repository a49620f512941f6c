"""The process that makes one measurement: `python -m benchmarks.child REQUEST RESULT_FILE`."""

import importlib
import importlib.metadata
import json
import os
import sys
from pathlib import Path

from benchmarks.rows import Skip


def versions(modules):
    owners = importlib.metadata.packages_distributions() if modules else {}
    return {name: importlib.metadata.version(name) for module in modules for name in owners.get(module, ())}


def main():
    module, function, arguments, needs = json.loads(sys.argv[1])
    try:
        result = {"figures": getattr(importlib.import_module(module), function)(*arguments)}
    except Skip as reason:
        result = {"skipped": str(reason)}
    result["versions"] = versions(needs)
    Path(sys.argv[2]).write_text(json.dumps(result, default=float))


if __name__ == "__main__":
    main()
    os._exit(0)  # Some peers hang while the interpreter shuts down.
