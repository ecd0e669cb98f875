"""Finding what is said in a recording."""
