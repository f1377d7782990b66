"""Merge the two sides of a sync, record by record."""
