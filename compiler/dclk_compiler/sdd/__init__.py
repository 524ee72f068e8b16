"""From a shape to an SDD and then to a program, in a worker process."""
