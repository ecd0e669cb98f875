"""From frames to words and grid steps."""
