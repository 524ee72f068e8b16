"""How well a result is described, doubted and corrected."""
