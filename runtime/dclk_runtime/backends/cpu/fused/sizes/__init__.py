"""`size`: the product over the clusters of the probability that the count there is within bounds.

Every point's odds are multiplied by one factor e^t, the *tilt*, which brings the mean count to the
nearest allowed one. That changes the probability of a count c by a known factor, and puts the
counts that matter at the peak of the distribution, however far out they were. There a discrete
Fourier transform is accurate. Of any n, at most some 70 frequencies are above float64's rounding.

`cumulants` takes the transform from a few sums over the rows, where a bound on the error allows
that. Otherwise `counts` multiplies it out, point by point.
"""
