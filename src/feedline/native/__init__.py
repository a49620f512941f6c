"""Compiling, vectors, scratch memory and buffers: what kernels stand on."""
