"""Families whose rows may be known only to lie between limits."""
