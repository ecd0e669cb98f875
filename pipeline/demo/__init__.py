"""A small synthetic corpus that ships with the package, and its generator."""
