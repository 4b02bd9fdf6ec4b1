"""Dividing a corpus for training and testing."""
