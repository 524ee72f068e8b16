"""What sets a cluster apart from the other rows, in one column at a time."""
