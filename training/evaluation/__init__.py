"""Testing fits with modalities missing, and the results."""
