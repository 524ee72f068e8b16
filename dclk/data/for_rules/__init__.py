"""From the user's table to the columns that rules read."""
