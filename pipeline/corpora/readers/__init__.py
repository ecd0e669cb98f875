"""One file or folder for each corpus."""
