"""Whole algorithms, from arrays to an answer."""
