"""Estimators that cluster under constraints, and the parts that they share."""
