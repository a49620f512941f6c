"""Python imports this as it starts, in every process under `feedline run`: it is first on PYTHONPATH.

The drop-in is installed only once PyTorch has been imported, since scripts set variables before that.
"""

import importlib
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any


class _AfterTorch:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_install(module: ModuleType) -> None:
                execute(module)
                if importlib.util.find_spec("feedline"):  # The script may start a Python that lacks it.
                    importlib.import_module("feedline.torch")

            spec.loader.exec_module = execute_and_install
        return spec


def _run_the_hidden_one() -> None:
    """The site's own `sitecustomize`, if it has one."""
    here = Path(__file__).parent
    spec = importlib.machinery.PathFinder.find_spec(
        "sitecustomize", [path for path in sys.path if Path(path) != here]
    )
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _AfterTorch())
    _run_the_hidden_one()
