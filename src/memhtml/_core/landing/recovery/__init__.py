"""What a crash or another program left: one note that tells of it, and one ordered list of repairs."""
