"""First clusters, from k-means or from earlier labels, and the numbers that they get."""
