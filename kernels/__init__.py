"""Compiled code for both backends. It knows arrays, not estimators.

Whatever decides a tree is written once, outside `cpu` and `cuda`, which hold the loops that run it.
docs/design.md follows a row through the files, and defines their words.
"""

if __name__ != "gputree.kernels":
    # Numba's cache records module names, so one import under another name would poison it.
    raise ImportError(f"import this package as gputree.kernels, not as {__name__}")
