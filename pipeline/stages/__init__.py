"""What each DVC stage does, one stage a file."""
