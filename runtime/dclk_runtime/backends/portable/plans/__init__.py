"""Plans and joint groups on the input's device. The CUDA kernel shares all but `interpreter`."""
