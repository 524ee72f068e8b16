"""Cheap stand-ins for the exact scores of sums and of `Apart` of sets, for use at every step."""
