"""Proposes clusterings of the embedded rows, and ranks them by the data and the statements."""
