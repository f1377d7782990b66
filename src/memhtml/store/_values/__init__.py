"""Exact values under exact keys, each in a record of its own."""
