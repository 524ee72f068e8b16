"""Lines that skip the parser, since they differ from an earlier one only in their literals."""
