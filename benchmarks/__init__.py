"""Measurements. Run each as `python -m benchmarks.FOLDER.NAME`; docs/benchmarks.md has the figures."""
