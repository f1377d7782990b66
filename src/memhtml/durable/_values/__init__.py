"""Typed values as JSON, and the revisions in which they are stored."""
