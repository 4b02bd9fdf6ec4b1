"""Plots and the HTML page, from typed results."""
