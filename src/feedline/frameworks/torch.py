"""PyTorch. Each batch is wrapped on its own, since slices of one tensor would share a version counter."""

import torch

from feedline.frameworks.adapter import Adapter, Convert


class FrameworkAdapter(Adapter):
    def for_numbers(self) -> Convert:
        return torch.from_numpy

    def for_bfloat16(self) -> Convert:
        wrap = self.for_numbers()
        return lambda array: wrap(array).view(torch.bfloat16)
