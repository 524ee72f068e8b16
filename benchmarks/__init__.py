"""Measurements, each run with `python -m`. docs/benchmarks.md has the figures."""
