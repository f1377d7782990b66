"""The counts of reads and ratings: their database, their files in git, and the merging of devices."""
