"""Which files are the same record, and what became of it."""
