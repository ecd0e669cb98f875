"""Fitting methods on a store and scoring them with modalities missing."""
