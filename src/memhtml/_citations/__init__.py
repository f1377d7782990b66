"""Facts checked against the code that they cite. A store with no citations never imports this package."""
