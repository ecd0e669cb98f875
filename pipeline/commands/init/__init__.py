"""`affectflow init`: a new workspace."""
