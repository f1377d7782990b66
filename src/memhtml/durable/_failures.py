"""The failures of durable state, and the unions that its operations return."""

from pathlib import Path
from typing import ClassVar, Literal, TypeAlias, final

import attrs

from memhtml.durable._model import Address
from memhtml.failures import (
    CheckoutLocked,
    Explained,
    GitFailure,
    MissingExtra,
    StorageFailure,
    StoreConfigInvalid,
    TaggedFailure,
)


class InvalidDefinition(ValueError):
    """Raised for a definition that breaks the rules: a bug in the program, found as it is imported."""

    tag: ClassVar[Literal["durable.invalid-definition"]] = "durable.invalid-definition"


@attrs.frozen
class _Advised(TaggedFailure):
    """A failure with one suggestion, and a ``_message`` that is a format string over its fields."""

    _message: ClassVar[str]
    _advice: ClassVar[str]

    def __str__(self) -> str:
        return self._message.format_map(attrs.asdict(self, recurse=False))

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (self._advice,)


@final
@attrs.frozen(kw_only=True)
class NotAStateFile(_Advised):
    """The file belongs to some other program. It was left as it was."""

    tag: ClassVar[Literal["durable.not-a-state-file"]] = "durable.not-a-state-file"
    code: ClassVar[str] = "ERR_DURABLE_NOT_A_STATE_FILE"
    _message = "{path} is not a memhtml state file: {reason}"
    _advice = (
        "Name a file or a PostgreSQL schema that memhtml made, or, to make one, a name that is not in use."
    )
    path: Path
    reason: str


@final
@attrs.frozen(kw_only=True)
class NewerFormat(_Advised):
    """A later release wrote the file. It was left as it was."""

    tag: ClassVar[Literal["durable.newer-format"]] = "durable.newer-format"
    code: ClassVar[str] = "ERR_DURABLE_NEWER_FORMAT"
    _message = "{path} has state format {found}; this release reads format {supported}"
    _advice = "Upgrade memhtml-py."
    path: Path
    found: int
    supported: int


@final
@attrs.frozen(kw_only=True)
class StateCorrupt(_Advised):
    """The file is damaged. The store that found this refuses all further work."""

    tag: ClassVar[Literal["durable.corrupt"]] = "durable.corrupt"
    code: ClassVar[str] = "ERR_DURABLE_CORRUPT"
    _message = "{path} is corrupt: {reason}"
    _advice = "Restore the file from a backup, or salvage a copy of it with the sqlite3 shell's `.recover`."
    path: Path
    reason: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        on_server = str(self.path).startswith("postgresql:")
        return ("Restore the schema from a backup." if on_server else self._advice,)


@final
@attrs.frozen(kw_only=True)
class StateLocked(_Advised):
    """Other writers held the file for the whole wait, ``waited`` seconds. Nothing changed."""

    tag: ClassVar[Literal["durable.locked"]] = "durable.locked"
    code: ClassVar[str] = "ERR_DURABLE_LOCKED"
    _message = "another writer held {path} for {waited:.1f} s"
    _advice = "Try again, and keep slow work, such as a model call, outside commits."
    path: Path
    waited: float


@final
@attrs.frozen(kw_only=True)
class StateStoreClosed(_Advised):
    """The store was used after ``close``."""

    tag: ClassVar[Literal["durable.closed"]] = "durable.closed"
    code: ClassVar[str] = "ERR_DURABLE_CLOSED"
    _message = "the state store is closed"
    _advice = "Open the file again."


@final
@attrs.frozen(kw_only=True)
class StateStoreFailed(_Advised):
    """An earlier call failed with ``cause``, and the store has refused all work since."""

    tag: ClassVar[Literal["durable.failed"]] = "durable.failed"
    code: ClassVar[str] = "ERR_DURABLE_FAILED"
    _message = "the state store failed earlier: {cause}"
    _advice = "Remove the cause, then close the store and open the file again."
    cause: StorageFailure | StateCorrupt


@final
@attrs.frozen(kw_only=True)
class SemanticsMismatch(_Advised):
    """The definition's ``history`` or ``fork`` is not what the value was created with."""

    tag: ClassVar[Literal["durable.semantics-mismatch"]] = "durable.semantics-mismatch"
    code: ClassVar[str] = "ERR_DURABLE_SEMANTICS_MISMATCH"
    _message = "{address} has the history and fork {stored}, but is defined with {defined}"
    _advice = "Restore the stored history and fork in the definition, or give it a new kind."
    address: Address
    stored: tuple[str, str | None]
    defined: tuple[str, str | None]


@final
@attrs.frozen(kw_only=True)
class NewerVersion(_Advised):
    """The value was stored by a later version of its definition."""

    tag: ClassVar[Literal["durable.newer-version"]] = "durable.newer-version"
    code: ClassVar[str] = "ERR_DURABLE_NEWER_VERSION"
    _message = "{address} is stored at version {stored}, but is defined at version {defined}"
    _advice = "Run the release of your program that wrote it, or a later one."
    address: Address
    stored: int
    defined: int


@final
@attrs.frozen(kw_only=True)
class MigrationMissing(_Advised):
    """The value was stored by an earlier version, and the definition has no ``migrate``."""

    tag: ClassVar[Literal["durable.migration-missing"]] = "durable.migration-missing"
    code: ClassVar[str] = "ERR_DURABLE_MIGRATION_MISSING"
    _message = "{address} is stored at version {stored}; version {defined} has no migrate"
    _advice = "Give the definition `migrate=lambda json, from_version: ...`."
    address: Address
    stored: int
    defined: int


@final
@attrs.frozen(kw_only=True)
class InvalidValue(_Advised):
    """``subject`` does not fit its schema, is not strict JSON, is past a limit, or is outside the commit's scope."""

    tag: ClassVar[Literal["durable.invalid-value"]] = "durable.invalid-value"
    code: ClassVar[str] = "ERR_DURABLE_INVALID_VALUE"
    _message = "invalid {subject}: {reason}"
    _advice = "Correct the value. If the schema has changed, raise its version and give it a migrate."
    subject: str
    reason: str
    advice: str = ""

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (self.advice or self._advice,)


@final
@attrs.frozen(kw_only=True)
class CallbackFailed(_Advised):
    """A function of the caller's raised ``error``, which keeps its traceback."""

    tag: ClassVar[Literal["durable.callback-failed"]] = "durable.callback-failed"
    code: ClassVar[str] = "ERR_DURABLE_CALLBACK_FAILED"
    _advice = "Nothing was written. `raise failure.error` shows where it went wrong."
    callback: Literal["commit", "initial", "migrate", "update", "checkpoint_when"]
    error: Exception
    address: Address | None = None

    def __str__(self) -> str:
        whose = f" for {self.address}" if self.address else ""
        return f"the {self.callback} function{whose} raised {type(self.error).__name__}: {self.error}"


@final
@attrs.frozen(kw_only=True)
class ConversationNotFound(_Advised):
    """The file holds no such conversation."""

    tag: ClassVar[Literal["durable.conversation-not-found"]] = "durable.conversation-not-found"
    code: ClassVar[str] = "ERR_DURABLE_CONVERSATION_NOT_FOUND"
    _message = "no conversation {id}"
    _advice = "Use an id that `conversations` lists. The root conversation's is 1."
    id: int


@final
@attrs.frozen(kw_only=True)
class TaskNotFound(_Advised):
    """The file holds no such task."""

    tag: ClassVar[Literal["durable.task-not-found"]] = "durable.task-not-found"
    code: ClassVar[str] = "ERR_DURABLE_TASK_NOT_FOUND"
    _message = "no task {id}"
    _advice = "Use an id that `tasks` lists."
    id: int


@final
@attrs.frozen(kw_only=True)
class TaskTerminal(_Advised):
    """The task has ended, so neither it nor its state can change."""

    tag: ClassVar[Literal["durable.task-terminal"]] = "durable.task-terminal"
    code: ClassVar[str] = "ERR_DURABLE_TASK_TERMINAL"
    _message = "task {id} has ended"
    _advice = "Change a task's state before ending the task, or create a new task."
    id: int


@final
@attrs.frozen(kw_only=True)
class EntryNotVisible(_Advised):
    """The entry is unknown, not yet committed, or not one that the conversation sees."""

    tag: ClassVar[Literal["durable.entry-not-visible"]] = "durable.entry-not-visible"
    code: ClassVar[str] = "ERR_DURABLE_ENTRY_NOT_VISIBLE"
    _message = "conversation {conversation_id} sees no committed entry {entry_id}"
    _advice = "Use an entry that `entries` lists for that conversation, from an earlier commit."
    conversation_id: int
    entry_id: int


@final
@attrs.frozen(kw_only=True)
class NotRewindable(_Advised):
    """The definition keeps no history to read."""

    tag: ClassVar[Literal["durable.not-rewindable"]] = "durable.not-rewindable"
    code: ClassVar[str] = "ERR_DURABLE_NOT_REWINDABLE"
    _message = "{address} is not rewindable"
    _advice = 'Only conversation state with history="rewindable" can be read as of an entry.'
    address: Address


@final
@attrs.frozen(kw_only=True)
class ForkConflict(_Advised):
    """A fork cannot copy the value at ``address``: it has two sources, or the same commit changes it."""

    tag: ClassVar[Literal["durable.fork-conflict"]] = "durable.fork-conflict"
    code: ClassVar[str] = "ERR_DURABLE_FORK_CONFLICT"
    _message = "cannot fork: {address} {reason}"
    _advice = "Change the parent's state in a commit of its own, before or after the fork."
    address: Address
    reason: str


@final
@attrs.frozen(kw_only=True)
class ReadAfterWrite(_Advised):
    """A transaction read conversations, entries or tasks after writing one."""

    tag: ClassVar[Literal["durable.read-after-write"]] = "durable.read-after-write"
    code: ClassVar[str] = "ERR_DURABLE_READ_AFTER_WRITE"
    _message = "a transaction cannot read conversations, entries or tasks once it has written one"
    _advice = "Read first. Each write returns the record that it made."


@final
@attrs.frozen(kw_only=True)
class TxSettled(_Advised):
    """A `Tx` was used after its function had returned."""

    tag: ClassVar[Literal["durable.tx-settled"]] = "durable.tx-settled"
    code: ClassVar[str] = "ERR_DURABLE_TX_SETTLED"
    _message = "the transaction is over"
    _advice = "Use a Tx only inside the function that was given it."


@final
@attrs.frozen(kw_only=True)
class NestedCommit(_Advised):
    """A commit was started inside a commit to the same file, which it would wait for forever."""

    tag: ClassVar[Literal["durable.nested-commit"]] = "durable.nested-commit"
    code: ClassVar[str] = "ERR_DURABLE_NESTED_COMMIT"
    _message = "a commit cannot run inside a commit to the same file"
    _advice = "Pass the outer Tx down, or commit once the outer commit has returned."


@final
class InvalidLocation(Explained):
    """The path, the URL or the schema's name is malformed, or a URL was given as a path."""

    __slots__ = ()
    tag: ClassVar[str] = "durable.invalid-location"
    code: ClassVar[str] = "ERR_DURABLE_INVALID_LOCATION"


@final
@attrs.frozen(kw_only=True)
class CopyUnfinished(_Advised):
    """A copy from ``source`` into this database has not ended, so it lacks some of the state."""

    tag: ClassVar[Literal["durable.copy-unfinished"]] = "durable.copy-unfinished"
    code: ClassVar[str] = "ERR_DURABLE_COPY_UNFINISHED"
    _message = "{path} is an unfinished copy of {source}"
    _advice = "Run `memhtml durable copy` again, with the same source and target."
    path: Path
    source: str


@final
@attrs.frozen(kw_only=True)
class TargetInUse(_Advised):
    """The target of a copy holds other state. It was left as it was."""

    tag: ClassVar[Literal["durable.target-in-use"]] = "durable.target-in-use"
    code: ClassVar[str] = "ERR_DURABLE_TARGET_IN_USE"
    _message = "{path} already holds other state"
    _advice = "Copy into a new file or schema."
    path: Path


@final
@attrs.frozen(kw_only=True)
class SourceChanged(_Advised):
    """Something committed to the source during a copy. The target is left unfinished."""

    tag: ClassVar[Literal["durable.source-changed"]] = "durable.source-changed"
    code: ClassVar[str] = "ERR_DURABLE_SOURCE_CHANGED"
    _message = "{path} was changed while it was being copied"
    _advice = "Stop the programs that write to it, and run the copy again."
    path: Path


ConnectFailure: TypeAlias = StorageFailure | StateCorrupt | StateLocked | NotAStateFile | NewerFormat
OpenFailure: TypeAlias = InvalidLocation | MissingExtra | CopyUnfinished | ConnectFailure
CopyFailure: TypeAlias = TargetInUse | SourceChanged | OpenFailure
FileFailure: TypeAlias = StorageFailure | StateCorrupt | StateLocked | StateStoreClosed | StateStoreFailed
ValueFailure: TypeAlias = SemanticsMismatch | NewerVersion | MigrationMissing | InvalidValue | CallbackFailed
ReadFailure: TypeAlias = FileFailure | ValueFailure
AsOfFailure: TypeAlias = ReadFailure | NotRewindable | ConversationNotFound | EntryNotVisible
TxFailure: TypeAlias = (
    StorageFailure
    | StateCorrupt
    | ValueFailure
    | ConversationNotFound
    | TaskNotFound
    | TaskTerminal
    | EntryNotVisible
    | ForkConflict
    | ReadAfterWrite
    | TxSettled
)
CommitFailure: TypeAlias = FileFailure | TxFailure | NestedCommit
DeliveryFailure: TypeAlias = FileFailure | NestedCommit | CheckoutLocked | StoreConfigInvalid | GitFailure
