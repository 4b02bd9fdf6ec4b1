"""Cloning, tying, clustering and splitting the parts of models."""
