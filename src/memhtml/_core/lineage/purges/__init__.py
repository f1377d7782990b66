"""What a purge leaves for others to see, so that a sync can refuse to bring a purged record back."""
