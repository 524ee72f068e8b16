"""A folder or a file for each public estimator. `base` has their one `fit`."""
