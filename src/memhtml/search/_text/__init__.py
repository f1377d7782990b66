"""Search by words: queries, the text index, its scores and snippets."""
