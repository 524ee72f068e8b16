"""The kernels that score a batch. `job.py` says what each back end must provide.

They work in float64, and repeat a score under 1e-280 in log space. The forward call sums the
gradient by the logits, which is bounded whatever S is, so no circuit values are kept;
`reduction="none"` runs the programs again. The `size` kernel drops terms only where a bound puts
them under e⁻⁴⁵ of the result.
"""
