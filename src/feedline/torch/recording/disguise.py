"""Classes that pass for their base in comparisons and dicts."""

from typing import Any


def disguised_as(plain: type, *other_metaclasses: type) -> Any:
    """A metaclass whose classes equal `plain`.

    torchvision looks up fills and dtypes by `type(image)`, and would silently take a default for a subclass.
    """
    bases = [kind for kind in other_metaclasses if not issubclass(type(plain), kind)]
    if not any(issubclass(kind, type(plain)) for kind in bases):
        bases.append(type(plain))
    members = {
        "__eq__": lambda cls, other: other is cls or other is plain,
        "__hash__": lambda cls: hash(plain),
        "__repr__": lambda cls: repr(plain),  # For PyTorch's error messages.
    }
    return type("Disguise", tuple(bases), members)
