"""Chooses the pairs of rows that are most worth asking a person about."""
