"""One reader for each kind of note, and the Markdown and YAML that they share."""
