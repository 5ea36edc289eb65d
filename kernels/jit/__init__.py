"""How Python becomes kernels. Nothing outside this folder imports Numba or llvmlite.

tests/kernels/test_numba_contract.py names each of their private parts that is used here.
"""
