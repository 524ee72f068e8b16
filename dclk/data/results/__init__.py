"""Writes the tables that commands give back, as CSV or as a workbook."""
