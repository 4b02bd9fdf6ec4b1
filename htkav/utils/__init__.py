"""Atomic writes, output directories and fingerprints."""
