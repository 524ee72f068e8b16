"""The kernels that score a batch. `job.py` says what each back end must provide."""
