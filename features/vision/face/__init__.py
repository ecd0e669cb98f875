"""Finding and following faces with Google's Face Mesh. Every vision extractor builds on this."""
