"""Mouth location methods."""
