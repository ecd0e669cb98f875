"""Readers: each turns a corpus folder into annotated rows."""
