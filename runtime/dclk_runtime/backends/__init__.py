"""The kernels that score a batch. `job.py` says what each back end must provide.

They work in float64, and repeat in log space a score that may have underflowed. The forward call
prepares the gradient by the logits, which is bounded whatever S is, so no circuit values are kept;
`reduction="none"` scores the statements again.
"""
