"""The data's columns, on Arrow. The rest of the compiler imports this only when there is data."""
