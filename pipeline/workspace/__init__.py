"""A workspace: its paths, its params, and what DVC is told of them."""
