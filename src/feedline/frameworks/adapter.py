"""What a framework's adapter provides, and how one is found."""

import importlib
from collections.abc import Callable
from typing import Any

from feedline.aliases import Array
from feedline.errors import one_of

# The distribution that each framework comes in.
FRAMEWORKS = {
    "numpy": "numpy",
    "torch": "torch",
    "jax": "jax",
    "paddle": "paddlepaddle",
    "mindspore": "mindspore",
    "tensorflow": "tensorflow",
}

Convert = Callable[[Array], Any]


class Adapter:
    """Hands arrays to a framework. Its functions are only called on the thread that iterates."""

    def for_numbers(self) -> Convert | None:
        """Wraps a numeric array, sharing its memory and keeping it alive. None leaves it as it is."""
        return None

    def for_bfloat16(self) -> Convert:
        """The same, for an int16 array that holds the bits of bfloat16 values."""
        try:
            from ml_dtypes import bfloat16
        except ImportError as error:
            raise ImportError(
                'dtype="bfloat16" needs ml_dtypes for this framework: pip install ml_dtypes'
            ) from error
        wrap = self.for_numbers() or (lambda array: array)
        return lambda array: wrap(array.view(bfloat16))


def adapter_for(framework: str) -> Adapter:
    one_of("framework", framework, FRAMEWORKS)
    if framework == "numpy":
        return Adapter()
    try:
        module = importlib.import_module(f"feedline.frameworks.{framework}")
    except ModuleNotFoundError as error:
        if error.name != framework:
            raise
        raise ImportError(
            f"framework={framework!r} is not installed: pip install {FRAMEWORKS[framework]}"
        ) from error
    return module.FrameworkAdapter()
