"""A session's log: its JSON format, which is the TypeScript tool's byte for byte, and its file."""

import functools
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure, Result, Success

from memhtml._core.git.private import private_path
from memhtml._core.landing.checkout import LandingFailure, checked_out_ref, open_checkout
from memhtml._core.os.arguments import instance_of
from memhtml._core.os.files import failing_as, storage_failure, write_atomically
from memhtml._core.os.links import unlinked_path
from memhtml._core.os.threads import in_thread
from memhtml._core.planning.ops import OP_TYPES, OverlayOp
from memhtml.effect import Do, Raise
from memhtml.failures import StorageFailure
from memhtml.git import Plumbing
from memhtml.session._failures import SessionLocked, SessionMoved
from memhtml.session._lock import (
    SESSIONS_DIR,
    SessionHold,
    SessionLockFailure,
    hold_session,
    require_session_id,
)

if TYPE_CHECKING:
    from cattrs import Converter


@attrs.frozen(kw_only=True)
class SessionLog:
    """What a log file holds. ``pending`` is a commit that was built from ``ops`` and may have landed."""

    # A value of another type would be saved, and the log could then not be read.
    id: str = attrs.field(validator=attrs.validators.instance_of(str))
    base_sha: str = attrs.field(validator=attrs.validators.instance_of(str))
    ref: str = attrs.field(validator=attrs.validators.instance_of(str))
    ops: tuple[OverlayOp, ...] = attrs.field(converter=tuple[OverlayOp, ...])
    pending: str | None = None


class _Mistyped(Exception):
    pass


def _expect(value: object, kind: type, name: str) -> Any:
    if not isinstance(value, kind):
        raise _Mistyped(f"expected {name}")
    return value


@functools.cache
def _converter() -> "Converter":
    # Built on first use: commands that keep no log should not pay for cattrs.
    from cattrs import Converter
    from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

    converter = Converter(forbid_extra_keys=True)
    kinds = {op_type.kind: op_type for op_type in OP_TYPES}

    def text(value: object, _: object) -> Any:
        return _expect(value, str, "a string")

    def op_from(value: object, _: object) -> OverlayOp:
        fields = dict(_expect(value, dict, "an object"))
        kind = fields.pop("kind", None)
        if not isinstance(kind, str) or kind not in kinds:
            raise _Mistyped(f"expected a kind among {', '.join(kinds)}")
        return converter.structure(fields, kinds[kind])

    converter.register_structure_hook(str, text)
    converter.register_structure_hook(OverlayOp, op_from)
    converter.register_unstructure_hook(OverlayOp, lambda op: {"kind": op.kind, **converter.unstructure(op)})
    base = override(rename="baseSha")
    ops = override(
        struct_hook=lambda value, _: converter.structure(_expect(value, list, "a list"), list[OverlayOp])
    )
    pending = override(struct_hook=text, omit_if_default=True)
    converter.register_structure_hook(
        SessionLog, make_dict_structure_fn(SessionLog, converter, base_sha=base, ops=ops, pending=pending)
    )
    converter.register_unstructure_hook(
        SessionLog, make_dict_unstructure_fn(SessionLog, converter, base_sha=base, pending=pending)
    )
    return converter


def _structure(value: object, target: Any) -> Result[Any, StorageFailure]:
    from cattrs import transform_error
    from cattrs.v import format_exception

    def explain(error: BaseException, expected: type | None) -> str:
        return str(error) if isinstance(error, _Mistyped) else format_exception(error, expected)

    try:
        return Success(_converter().structure(_expect(value, dict, "an object"), target))
    except (ExceptionGroup, _Mistyped) as error:
        reason = "; ".join(transform_error(error, format_exception=explain)[:5])
        reason = reason.replace("$.base_sha", "$.baseSha")  # cattrs names the attribute, not the key
        return Failure(StorageFailure(operation="session.decode", reason=reason))


@final
class OverlayOpSchema:
    """One op as the JSON object that a log holds."""

    @staticmethod
    def decode(value: object) -> Result[OverlayOp, StorageFailure]:
        """Fails with ``session.decode`` on an unknown kind, or a key that is missing, unknown or no string."""
        return _structure(value, OverlayOp)

    @staticmethod
    def encode(op: OverlayOp) -> dict[str, str]:
        """The op's fields, ``kind`` first."""
        return cast("dict[str, str]", _converter().unstructure(op, OverlayOp))


def decode_log(raw: str | bytes, id: str) -> Result[SessionLog, StorageFailure]:
    """A log's text as its state. Fails with ``session.parse``, ``session.decode`` or ``session.id-mismatch``."""
    try:
        value = json.loads(raw.removeprefix("\ufeff") if isinstance(raw, str) else raw.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        return Failure(StorageFailure(operation="session.parse", reason=f"not JSON: {error}"))

    def of_this_session(log: SessionLog) -> Result[SessionLog, StorageFailure]:
        if log.id == id:
            return Success(log)
        return Failure(StorageFailure(operation="session.id-mismatch", reason=f"it is the log of {log.id!r}"))

    return _structure(value, SessionLog).bind(of_this_session)


def json_bytes(value: object, indent: int | None = None) -> bytes:
    """JSON and a newline. A lone surrogate comes out as its JSON escape."""
    separators = (",", ": " if indent else ":")
    text = json.dumps(value, ensure_ascii=False, indent=indent, separators=separators)
    return text.encode(errors="backslashreplace") + b"\n"


def _encode_log(log: SessionLog) -> bytes:
    return json_bytes(_converter().unstructure(log, SessionLog), indent=2)


LogFailure: TypeAlias = SessionLocked | SessionMoved | StorageFailure
"""How a write to a log can fail."""


@final
@attrs.frozen(kw_only=True)
class Session(SessionLog):
    """A base commit, the ref to land on, and the ops so far, as last read from the store at ``root``."""

    root: Path = attrs.field(converter=Path)


def session_state_file(root: Path, id: str) -> Path:
    """Where the log of this session is kept."""
    return Path(root) / SESSIONS_DIR / f"{id}.json"


def read_log(root: Path, id: str) -> IOResult[Session, StorageFailure]:
    with Do[StorageFailure]() as fx:
        require_session_id(fx, id)
        file = session_state_file(root, id)
        try:
            private_path(root, SESSIONS_DIR)
            raw = unlinked_path(root, f"{SESSIONS_DIR}/{file.name}").read_bytes()
        except OSError as error:
            absent = isinstance(error, FileNotFoundError)
            advice = (
                f"Start it with `memhtml session start --id {id}`; `memhtml session list` shows the others."
            )
            fx.fail(storage_failure("session.read", error, advice if absent else ""))
        advice = f"Repair the file, or discard it with `memhtml session start --id {id} --force`."
        if isinstance(decoded := decode_log(raw, id), Failure):
            failure = decoded.failure()
            fx.fail(attrs.evolve(failure, reason=f"{file}: {failure.reason}", advice=advice))
        return IOSuccess(Session(root=root, **attrs.asdict(decoded.unwrap(), recurse=False)))
    return IOFailure(fx.failure)


async def resume_session(root: Path, id: str) -> IOResult[Session, StorageFailure]:
    """Read a session from its log, in any process.

    The failure's tag is ``session.id`` for a malformed id, ``session.read`` for a log that is missing or unreadable,
    or one of those of `decode_log` for a damaged one.
    """
    return await in_thread(read_log, root, id)


@attrs.define
class OpenLog:
    """A log whose lock is held. ``session`` is what the file holds."""

    hold: SessionHold
    session: Session

    async def save(self, fx: Raise[SessionLockFailure], session: Session) -> None:
        self.hold.confirm(fx)
        file = session_state_file(session.root, session.id)
        with failing_as(fx, "session.write"):
            await in_thread(lambda: write_atomically(file, _encode_log(session)))
        self.session = session

    async def settle(
        self, fx: Raise[LandingFailure | SessionLocked], git: Plumbing, wait: timedelta
    ) -> str | None:
        """Clear ``pending``. If that commit had landed, also drop the log's ops and return the commit."""
        session = self.session
        if session.pending is None:
            return None
        root = session.root.absolute()
        async with open_checkout(fx, root, git, wait, self.hold.guard):
            commit, tip = await fx(git.rev_parse(session.pending)), await fx(git.rev_parse(session.ref))
            landed = await fx(git.is_ancestor(commit, tip)) if commit and tip else False
            if commit and landed:
                await self.save(fx, attrs.evolve(session, base_sha=commit, ops=(), pending=None))
                return commit
            if commit and await checked_out_ref(fx, root, git) == session.ref:
                # If the TypeScript tool died after moving the checkout, `pending` is the only trace.
                parent = await fx(git.rev_parse(f"{commit}^"))
                await fx(git.restore_checkout(root, parent, commit, torn=False))
            await self.save(fx, attrs.evolve(session, pending=None))
        return None


@asynccontextmanager
async def open_log(
    fx: Raise[SessionLockFailure], root: Path, id: str, wait: float = 0
) -> AsyncIterator[OpenLog]:
    """Lock a log, and read it under the lock."""
    require_session_id(fx, id)
    if not session_state_file(root, id).parent.is_dir():
        # Fail here, before the lock creates directories in what may not be a store.
        await fx(resume_session(root, id))
    async with hold_session(fx, root, id, wait=wait) as hold:
        yield OpenLog(hold, await fx(resume_session(root, id)))


@asynccontextmanager
async def open_unmoved(fx: Raise[LogFailure], session: Session) -> AsyncIterator[OpenLog]:
    """Lock the log, and fail with `SessionMoved` unless it still holds the ops of ``session``.

    The open log has the caller's base and ref, and the file's ``pending``.
    """
    instance_of("session", session, Session)
    async with open_log(fx, session.root, session.id) as log:
        stored = log.session
        if stored.ops != session.ops:
            fx.fail(SessionMoved(id=session.id))
        # A pending commit can only be settled against the ref that it was meant for.
        log.session = attrs.evolve(
            session, pending=stored.pending, ref=(stored if stored.pending else session).ref
        )
        yield log
