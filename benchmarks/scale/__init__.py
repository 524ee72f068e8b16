"""Time and memory on large data and large files."""
