"""`affectflow export`."""
