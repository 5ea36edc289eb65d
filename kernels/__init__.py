"""Compiled code for both backends. It knows arrays, not estimators.

The modules here hold whatever decides a tree, written once. `cpu` and `cuda` hold the loops that
run it.
"""

if __name__ != "gputree.kernels":
    # Numba's cache records module names, so one import under another name would poison it.
    raise ImportError(f"import this package as gputree.kernels, not as {__name__}")
