"""Kernels for the statements that are scored one cluster at a time.

They have loops where NumPy has functions, since Numba takes seconds to compile each of those.
"""
