"""The "numpy" backend: NumPy arrays, and serial Numba loops on a pool of threads."""
