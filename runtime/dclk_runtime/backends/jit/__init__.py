"""A small language for vector kernels, which LLVM compiles for the processor at hand.

A kernel is a Python function that is run once, on `Value`s that stand for numbers. Each operation
on them writes one instruction. So Python's own `if` and `for` choose and unroll code, while `when`
and `loop` branch in the kernel.

Numba takes ten seconds for what this compiles in a fraction of one, since here no type is inferred
and nothing is compiled twice. And LLVM's own vectoriser would have to guard every step against
overlap, and leaves `exp` and `log` alone.
"""
