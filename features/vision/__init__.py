"""Vision extractors, and the face tracking that they share."""
