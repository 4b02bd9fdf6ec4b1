"""Acoustic feature extraction."""
