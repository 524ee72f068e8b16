"""`ConstrainedKMeans`: a search that alternates an assignment of the rows with new centres."""
