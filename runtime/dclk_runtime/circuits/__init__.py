"""Compiled statements and their `.dclkc` file. Nothing here needs torch."""
