"""Scoring hypotheses against references: edit distance and detection error rates."""
