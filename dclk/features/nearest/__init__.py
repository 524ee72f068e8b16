"""Finds the nearest neighbours of rows."""
