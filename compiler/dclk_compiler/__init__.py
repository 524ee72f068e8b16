"""From syntax trees to circuits: resolve, simplify, lower, build SDDs, tensorize.

Nothing is imported here, so that the SDD worker starts without NumPy or Lark.
"""
