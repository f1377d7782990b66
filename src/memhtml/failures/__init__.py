"""Failures that several packages share. A failure is a frozen value, never an exception."""

from memhtml.failures._shared import (
    CheckoutLocked,
    DirtyTree,
    GitFailure,
    InvalidMemory,
    PathNotFound,
    StorageFailure,
    TaggedFailure,
)

__all__ = [
    "CheckoutLocked",
    "DirtyTree",
    "GitFailure",
    "InvalidMemory",
    "PathNotFound",
    "StorageFailure",
    "TaggedFailure",
]
