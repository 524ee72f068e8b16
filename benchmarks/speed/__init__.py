"""The speed and memory of the loss, the compiler and the solvers."""
