"""The circuit format (NumPy only) and its evaluation as a loss (torch).

Nothing is imported here, so that the compiler can use the format without loading torch.
"""
