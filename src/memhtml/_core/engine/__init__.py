"""How a change becomes a commit: ops, validation, staging, the checkout lock, landing and repair."""
