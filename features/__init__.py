"""Features from recordings and transcripts."""
