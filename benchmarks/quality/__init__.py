"""How good the estimators' clusters are."""
