"""Estimating model parameters from data."""
