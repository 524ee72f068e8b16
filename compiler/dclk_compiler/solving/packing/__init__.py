"""Labels under hard bounds on sums: a generalised assignment problem, with pairs beside it."""
