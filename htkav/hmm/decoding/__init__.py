"""Expanding word networks, and searching them."""
