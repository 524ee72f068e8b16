"""Checks and times everything on a card, or else on the CPU."""
