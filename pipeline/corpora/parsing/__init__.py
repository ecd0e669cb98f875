"""What readers share for reading folders, tables and transcripts."""
