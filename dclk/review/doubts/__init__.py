"""Which statements and rows the data speaks against."""
