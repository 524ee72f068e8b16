"""From a column of sentences to vectors."""
