"""Each operation of the front ends, once: its request, its response and its advice."""
