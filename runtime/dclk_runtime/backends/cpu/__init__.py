"""The CPU's kernels, in the language of `jit`. Users know this back end as "numba"."""
