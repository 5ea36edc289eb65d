"""The "cuda" backend: CuPy arrays and Numba-CUDA kernels."""
