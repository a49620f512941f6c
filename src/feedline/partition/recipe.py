"""How a partition was made."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Recipe:
    """Plain data, which `summary()` shows and `save` stores."""

    scheme: str = "custom"
    arguments: dict[str, Any] = field(default_factory=dict)
    by: str | None = None
    """The column that the scheme took for the labels."""
    owner: str | None = None
    """The column whose values stay whole within a client, such as natural ids."""
    repair: dict[str, int] | None = None
    steps: list[str] = field(default_factory=list)
    """What was done to the clients since."""

    def __post_init__(self) -> None:
        given = {name: _plain(value) for name, value in dict(self.arguments).items() if value is not None}
        object.__setattr__(self, "arguments", given)

    def then(self, step: str) -> "Recipe":
        return replace(self, steps=[*self.steps, step])

    def __str__(self) -> str:
        # A minimum that moved rows is part of what makes this split.
        minimum = {"min_size": self.repair["min_size"]} if self.repair and self.repair["rows_moved"] else {}
        arguments = ", ".join(f"{name}={value!r}" for name, value in (self.arguments | minimum).items())
        return ", then ".join([f"{self.scheme}({arguments})", *self.steps])


def _plain(value: Any) -> Any:
    """One value as it is; a table of them only by its size."""
    return np.asarray(value).item() if np.ndim(value) == 0 else f"{np.size(value):,} values"
