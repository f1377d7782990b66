"""How a commit reaches the branch: the checkout lock, the phases of a landing, and recovery."""
