"""Making one fit: the loop, its checkpoint, and the search for options."""
