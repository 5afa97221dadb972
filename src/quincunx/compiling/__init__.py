"""Filling the cache ahead of time: ``python -m quincunx --compile``."""
