"""What the statements tell the search: messages, prices, and their evidence beyond chance."""
