"""Compiled code: arrays and scalars in, no pandas, no messages."""
