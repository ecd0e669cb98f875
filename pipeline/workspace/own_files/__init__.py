"""The files that a user's own class reads, noted so that a change to one reruns the class."""
