"""Fingerprint some lines of a text, and find them or what they became in a later one. It does no I/O."""
