"""Delivery to a GPU, or into pinned memory. Imported only when asked for, since it needs PyTorch."""
