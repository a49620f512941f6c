"""Plans executed by Triton kernels. Any thread prepares a Launch; the thread that iterates launches it."""
