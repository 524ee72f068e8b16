"""Plain tensor operations, for any device."""
