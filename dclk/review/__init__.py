"""What a user does with a fit. It sees an estimator only as a `FittedModel`."""
