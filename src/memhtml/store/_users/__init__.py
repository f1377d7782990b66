"""A store for each user of a product."""
