"""Questions about hard labels: whether statements can all hold, and the best labels where they do.

Nothing is imported here. SciPy and OR-Tools are loaded only by a problem that needs them.
"""
