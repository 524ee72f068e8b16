"""What the estimators share in training: loops, losses, starts, checkpoints and `torchrun`."""
