"""Prose as sentences and claims, and when two claims rival or contradict each other."""
