"""The methods that solve one connected problem."""
