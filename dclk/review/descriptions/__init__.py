"""What each cluster is, in the user's own terms."""
