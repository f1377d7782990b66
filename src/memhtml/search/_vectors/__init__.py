"""Search by meaning: the vectors of the records, on disk and in memory."""
