"""What memhtml needs of the operating system."""


class UnsupportedSystem(ImportError):
    """The system has no POSIX file locks."""

    advice = "On Windows, run memhtml in WSL, and keep the store on the Linux file system."


def require_posix() -> None:
    """Raise `UnsupportedSystem` on Windows. Packages that lock files call this as they are imported."""
    try:
        import fcntl  # noqa: F401
    except ImportError:
        reason = "memhtml needs the file locks of Linux or macOS, so on Windows it runs only in WSL"
        raise UnsupportedSystem(reason) from None
