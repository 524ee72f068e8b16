"""Circuits in a few lines, for a notebook or a terminal."""
