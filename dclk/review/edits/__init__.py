"""Corrections to a fit, as statements."""
