"""What a fit found, as plain data (`findings`) and as one HTML page (`page`)."""
