"""Each operation of the front ends, by subject."""
