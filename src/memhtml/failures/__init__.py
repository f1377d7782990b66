"""Failures that several packages share. A failure is a frozen value, never an exception."""

from typing import TypeAlias

from memhtml.failures._git import (
    BranchMoved,
    BranchUnusable,
    CleanFilterApplies,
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
    CountersLocked,
    CredentialRefused,
    DirtyTree,
    Explained,
    FormatTooNew,
    InvalidMemory,
    InvalidQuery,
    MissingExtra,
    PathNotFound,
    PurgeBlocked,
    StorageFailure,
    StoreConfigInvalid,
    StoreConfined,
    TaggedFailure,
    UserLocked,
    UserNotFound,
)

TransientFailure: TypeAlias = CheckoutLocked | CountersLocked | GitLocked | GitTimedOut | BranchMoved
"""The failures of a store that pass by themselves. Give it to `retry` as ``on``."""

__all__ = [
    "BranchMoved",
    "BranchUnusable",
    "CheckoutLocked",
    "CleanFilterApplies",
    "CountersLocked",
    "CredentialRefused",
    "DirtyTree",
    "Explained",
    "FormatTooNew",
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
    "StoreConfigInvalid",
    "StoreConfined",
    "StoreDamaged",
    "StoreNotFound",
    "StoreUntrusted",
    "TaggedFailure",
    "TransientFailure",
    "UserLocked",
    "UserNotFound",
]
