"""Training on statements that are wider than a step."""
