"""Plans executed by Triton kernels. Any thread prepares an Order; the thread that iterates launches it."""
