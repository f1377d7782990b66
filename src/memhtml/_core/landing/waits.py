"""How long `Store` waits for the checkout lock. It is apart from the locks, which a reader need not import."""

from datetime import timedelta

QUEUE_WAIT = timedelta(seconds=60)
"""The default of `Store`. Unlike a wait that a caller gives, it starts again whenever a task of this process gets the
lock, so that a queue of any length is served while it moves."""
