"""Linear transforms and their regression classes."""
