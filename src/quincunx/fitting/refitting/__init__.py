"""Fitting a model again, to simulated or redrawn data."""
