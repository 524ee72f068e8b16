"""The vector kernels of the CPU, in the language of `jit`. They compute in float64.

Each kind of statement has a kernel that scores it. Pairs, groups and sizes save only a few numbers
for each statement. `spread` then *gathers*: it goes through the rows once, and adds up the gradient
of the statements that mention each. So no two threads write to one row, and nothing of the input's
size is cleared or summed. Programs and subset sums, whose work lies in the circuit, instead
*scatter* their gradient as they go, and `spread` adds that in.
"""
