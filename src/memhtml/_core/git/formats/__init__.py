"""git's index, packs and trees, read and written as bytes."""
