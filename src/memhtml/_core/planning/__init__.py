"""Ops, and how they are validated and turned into the files of a commit. The only I/O is reading a head."""
