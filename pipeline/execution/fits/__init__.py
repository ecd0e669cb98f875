"""Fits as cached units of work."""
