"""Protocols that return numbers."""
