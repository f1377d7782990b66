"""Questions about commits and their ancestors."""
