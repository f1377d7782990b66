"""What memhtml needs of the operating system."""

import os
import sys


class UnsupportedSystem(ImportError):
    """The system has no POSIX file locks."""

    advice = "On Windows, run memhtml in WSL, and keep the store on the Linux file system."


def python_program() -> str | None:
    """A Python that has this process's packages, if there is one that can be started.

    In a frozen or embedded program ``sys.executable`` is that program. An embedded Python may have its own beside it.
    """
    if getattr(sys, "frozen", False):
        return None
    if "python" in os.path.basename(sys.executable or "").lower():
        return sys.executable
    beside = os.path.join(sys.prefix, "bin", "python{}.{}".format(*sys.version_info))
    return beside if os.access(beside, os.X_OK) else None


def require_posix() -> None:
    """Raise `UnsupportedSystem` on Windows. Packages that lock files call this as they are imported."""
    try:
        import fcntl  # noqa: F401
    except ImportError:
        reason = "memhtml needs the file locks of Linux or macOS, so on Windows it runs only in WSL"
        raise UnsupportedSystem(reason) from None
