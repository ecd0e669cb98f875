"""Which clips need extracting, and how that is run: the row cache, the workers and the flow."""
