"""The tables that commands give back, as CSV or as a workbook."""
