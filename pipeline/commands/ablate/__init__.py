"""`affectflow ablate`."""
