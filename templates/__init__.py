"""Jinja templates for HTK's input files."""
