"""`ConstrainedClustering`, the default estimator."""
