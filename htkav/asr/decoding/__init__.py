"""Decoding and forced alignment."""
