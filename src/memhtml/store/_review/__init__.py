"""The operations that show what was changed, and take it back."""
