"""What ties one fit to the one before: `--init`, and the list of changes."""
