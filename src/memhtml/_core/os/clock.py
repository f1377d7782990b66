"""Instants as the store writes them."""

from datetime import UTC, datetime


def instant(at: datetime | None = None) -> str:
    """``YYYY-MM-DDThh:mm:ssZ``, for now by default. A record's dates allow no fractions."""
    return (at or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def precise_instant(at: datetime | None = None) -> str:
    """Like `instant`, but with milliseconds, as reports give times."""
    return (at or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
