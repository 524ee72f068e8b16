"""The key phrases of each cluster, for a column of sentences."""
