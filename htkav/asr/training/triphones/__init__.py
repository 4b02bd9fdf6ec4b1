"""Triphones: their names, their questions, their tying, and pronunciation probabilities."""
