"""The record format: parse, hash, render and edit one HTML file. Nothing here does I/O."""
