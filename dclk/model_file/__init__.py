"""The model file, as docs/file-format.md describes it."""
