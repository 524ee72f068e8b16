"""Statements whose gradient `spread` gathers. A row's clusters lie in the lanes."""
