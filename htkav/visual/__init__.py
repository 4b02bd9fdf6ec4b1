"""Appearance and motion features of mouth images."""
