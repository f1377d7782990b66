"""Failures that several packages share. A failure is a frozen value, never an exception."""

from typing import TypeAlias

from memhtml.failures._git import (
    BranchMoved,
    BranchUnusable,
    GitFailure,
    GitLocked,
    GitTimedOut,
    GitUnavailable,
    RevisionNotFound,
    StoreDamaged,
    StoreNotFound,
    StoreUntrusted,
)
from memhtml.failures._shared import (
    CheckoutLocked,
    CredentialRefused,
    DirtyTree,
    Explained,
    InvalidMemory,
    InvalidQuery,
    MissingExtra,
    PathNotFound,
    PurgeBlocked,
    StorageFailure,
    TaggedFailure,
)

TransientFailure: TypeAlias = CheckoutLocked | GitLocked | GitTimedOut | BranchMoved
"""The failures of a store that pass by themselves. Give it to `retry` as ``on``."""

__all__ = [
    "BranchMoved",
    "BranchUnusable",
    "CheckoutLocked",
    "CredentialRefused",
    "DirtyTree",
    "Explained",
    "GitFailure",
    "GitLocked",
    "GitTimedOut",
    "GitUnavailable",
    "InvalidMemory",
    "InvalidQuery",
    "MissingExtra",
    "PathNotFound",
    "PurgeBlocked",
    "RevisionNotFound",
    "StorageFailure",
    "StoreDamaged",
    "StoreNotFound",
    "StoreUntrusted",
    "TaggedFailure",
    "TransientFailure",
]
