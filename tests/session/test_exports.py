"""Every name of ``@memhtml/session`` has its counterpart."""

import inspect

from memhtml import session
from memhtml._api.encoding import snake_case

TYPES = """
    GitFailure ExcludeResult Plumbing PruneCount PruneReport RefEntry Session SessionBase SessionLockOptions
    UnlandedSession VacateFollower ValidateOptions CommitOutcome CommitScope Landing PlumbingFactory
    RestatementReason Violation OverlayOpSchema GIT_REPO_SELECTION_ENV SESSION_ID UNANCHORED_REASON
"""
FUNCTIONS = """
    afterDroppedVacates appendOps archiveBody checkoutLockTarget commitMessage commitSession commitSubject
    decodeLog ensureExcluded ensureExcludedQuietly gitPathOf isReservedPath isSessionId landOnRef makePlumbing
    missingRepoints pruneSessions rebaseSession replaceOps resumeSession saveSession sessionStateFile
    startSession touchedPaths validateOps withCheckoutLock withRepoints withSessionLock writeBarReasons
"""
METHODS = """
    commitTree deleteRefs diffTreePaths dirtyPaths forEachRef hashObjectWrite headRef isAncestor readTree
    readTreeIntoWorktree revParse updateIndexAdd updateIndexRemove updateRef writeTree
"""
CONSTANTS = {
    "BATCH_CAP": 200,
    "DEFAULT_REF": "refs/heads/main",
    "HEAD_SOCKET": ".memhtml/head.sock",
    "LOG_MOVED": "session.moved",
    "RESTATEMENT_REASONS": ("same-value", "superseded", "archived"),
    "SESSION_LOCK_STALE_MS": 30_000,
    "SESSION_PENDING": "session.pending",
    "SESSION_REFS_PREFIX": "refs/memhtml/sessions/",
    "SESSIONS_DIR": ".memhtml/sessions",
}


def test_every_name_is_exported():
    assert {*TYPES.split(), *map(snake_case, FUNCTIONS.split()), *CONSTANTS} <= set(session.__all__)
    assert {name: getattr(session, name) for name in CONSTANTS} == CONSTANTS
    assert all(
        inspect.iscoroutinefunction(getattr(session.Plumbing, snake_case(it))) for it in METHODS.split()
    )
