"""A short condition that picks out a cluster's rows, where there is one."""
