"""What all of this package shares: the `FittedModel` protocol, layouts and files of tensors."""
