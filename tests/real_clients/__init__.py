"""Real clients against a scripted model. `nox -s clients` runs this, and pytest does not."""
