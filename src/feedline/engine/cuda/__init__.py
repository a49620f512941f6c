"""The back ends for a GPU and for pinned memory. Imported only when asked for, since they need PyTorch."""
