"""The records of one commit, cached in SQLite."""
