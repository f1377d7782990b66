"""Search by meaning: the vectors of the records, in SQLite and in mapped files."""
