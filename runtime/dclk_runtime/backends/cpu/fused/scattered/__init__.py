"""Statements that scatter their gradient. Statements or rows lie in the lanes."""
