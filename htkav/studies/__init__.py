"""Experiments of the theses that need more than a sequence of commands, on the public API."""
