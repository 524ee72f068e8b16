"""Representations of the rows that the estimators train on."""
