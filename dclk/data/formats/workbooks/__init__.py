"""From a workbook's bytes to the table on one of its sheets, through python-calamine."""
