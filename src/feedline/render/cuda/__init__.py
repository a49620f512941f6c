"""Plans executed by Triton kernels. Any thread prepares an Launch; the thread that iterates launches it."""
