"""Decoding recordings as a player would show them."""
