"""Ops and logs as JSON, byte for byte as the TypeScript tool writes them."""

import functools
import json
from typing import TYPE_CHECKING, Any, cast, final

import attrs
from returns.result import Failure, Result, Success

from memhtml._core.engine.ops import OP_TYPES, OverlayOp
from memhtml.failures import StorageFailure

if TYPE_CHECKING:
    from cattrs import Converter


@attrs.frozen(kw_only=True)
class SessionLog:
    """What a log file holds. ``pending`` is a commit that was built from ``ops`` and may have landed."""

    id: str
    base_sha: str
    ref: str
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


def encode_log(log: SessionLog) -> bytes:
    return json_bytes(_converter().unstructure(log, SessionLog), indent=2)
