"""PyTorch's GPU tensors into other frameworks.

Those may free memory as soon as their last kernel on it is queued, on a stream that PyTorch cannot see. So
each takes a copy of its own, and the original is let go only once that has been made.
"""

from abc import ABC, abstractmethod
from typing import Any

import torch


class Receiver(ABC):
    def prepare(self, tensor: torch.Tensor) -> torch.Tensor:
        """The form in which the framework takes it."""
        return tensor.contiguous()

    @abstractmethod
    def take(self, tensor: torch.Tensor) -> Any:
        """The tensor must be complete."""

    @abstractmethod
    def move(self, array: Any, place: torch.device) -> Any:
        """One of the framework's own arrays to the same device as `place`."""


class Jax(Receiver):
    def take(self, tensor: torch.Tensor) -> Any:
        import jax

        borrowed = jax.dlpack.from_dlpack(tensor)
        return borrowed.copy().block_until_ready()

    def move(self, array: Any, place: torch.device) -> Any:
        import jax

        # A process of a multi-host run has one GPU, whatever its number.
        devices = jax.local_devices(backend=place.type)
        for device in devices:
            if device.local_hardware_id == (place.index or 0):
                return jax.device_put(array, device)
        raise ValueError(f"JAX does not use {place}, but {devices}: name one of those with device=")


class Paddle(Receiver):
    def prepare(self, tensor: torch.Tensor) -> torch.Tensor:
        # Paddle takes uint16 to be the bits of bfloat16.
        return super().prepare(tensor.int() if tensor.dtype == torch.uint16 else tensor)

    def take(self, tensor: torch.Tensor) -> Any:
        import paddle

        borrowed = paddle.from_dlpack(tensor)
        copy = borrowed.clone()
        if tensor.is_cuda:
            paddle.device.synchronize(f"gpu:{tensor.device.index}")
        return copy

    def move(self, array: Any, place: torch.device) -> Any:
        return array.cuda(place.index) if place.type == "cuda" else array


RECEIVERS: dict[str, Receiver] = {"jax": Jax(), "paddle": Paddle()}
