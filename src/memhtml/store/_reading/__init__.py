"""The operations that read the records of the last commit."""
