"""The operations that agents may call, their arguments and their pages of results."""
