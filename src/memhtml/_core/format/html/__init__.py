"""A record's HTML: its tree, its tokens, its rules and limits, and the text that is read from it."""
