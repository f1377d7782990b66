"""Commit the notes that `memhtml._notes` has read."""
