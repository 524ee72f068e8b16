"""The file from which a fit can go on, and the states that it holds."""
