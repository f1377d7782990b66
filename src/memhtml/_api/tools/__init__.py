"""The operations that agents may call, and their pages of results."""
