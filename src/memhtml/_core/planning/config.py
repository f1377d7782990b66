"""``memhtml.config.json`` and the write bar that it sets."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Success

from memhtml._core.format.model import Record
from memhtml._core.format.parser import parse_record
from memhtml._core.format.paths import normalize_path, parse_slot
from memhtml._core.format.text import is_blank
from memhtml._core.format.vocabulary import MEMORY_TYPES
from memhtml._core.git.formats.trees import top_file
from memhtml._core.git.objects import read_blobs, resolve_commit
from memhtml._core.git.process import GitFx, attempt, is_bare
from memhtml._core.os.arguments import one_of, wrong_argument
from memhtml._core.os.links import read_file
from memhtml._core.os.threads import in_thread
from memhtml._values import frozen
from memhtml.effect import split
from memhtml.failures import StoreConfigInvalid

CONFIG_FILE = "memhtml.config.json"
_MAX_BYTES = 1024 * 1024

UNANCHORED_REASON: Final = (
    "names no system, project, or person: add at least one memhtml-entity "
    '(<meta name="memhtml-entity" content="system:<name>"> in the head, an entities value in a write op, '
    "or a label op) or write it in a workspace (projects/<slug>/)"
)
"""The reason with which ``require_anchor`` refuses a record. It is the TypeScript tool's text, as programs match it."""


def _reasons_by_type(given: Mapping[str, str]) -> Mapping[str, str]:
    if not isinstance(given, Mapping):
        raise wrong_argument("refused_types", "a mapping from a type to a reason", given)
    return {one_of("a refused type", kind, MEMORY_TYPES): reason for kind, reason in given.items()}


@final
@frozen(kw_only=True)
class WriteBarPolicy:
    """What a store demands of new records.

    ``refused_types`` maps a type, in any letter case, to the reason for refusing it. With ``require_anchor``, a
    record must name an entity or lie under ``projects/``.
    """

    refused_types: Mapping[str, str] = attrs.field(factory=dict, converter=_reasons_by_type, hash=False)
    require_anchor: bool = False


DEFAULT_WRITE_BAR: Final = WriteBarPolicy()
"""The policy of a store that has set no rules for new records. It refuses nothing."""


def is_anchored(path: str, entities: tuple[str, ...] | list[str]) -> bool:
    return normalize_path(path).startswith("projects/") or not all(map(is_blank, entities))


def reasons_below_bar(path: str, record: Record, policy: WriteBarPolicy) -> tuple[str, ...]:
    refusal = policy.refused_types.get(record.memory_type)
    unanchored = policy.require_anchor and not is_anchored(path, record.entities)
    return ((refusal,) if refusal is not None else ()) + ((UNANCHORED_REASON,) if unanchored else ())


def write_bar_reasons(path: str, html: str, policy: WriteBarPolicy = DEFAULT_WRITE_BAR) -> tuple[str, ...]:
    """The reasons for which the policy refuses a new record. Empty for an archive path or an unparsable file."""
    parsed = split(parse_record(html))
    if isinstance(parsed, Success) and not parse_slot(normalize_path(path)):
        return reasons_below_bar(path, parsed.unwrap(), policy)
    return ()


async def load_write_bar(root: Path) -> IOResult[WriteBarPolicy, StoreConfigInvalid]:
    """Read the store's rules for new records from ``memhtml.config.json``. Without that file, nothing is refused.

    A bare store has the file that ``HEAD`` has.
    """
    return await in_thread(read_write_bar, root)


def read_write_bar(root: Path) -> IOResult[WriteBarPolicy, StoreConfigInvalid]:
    """`load_write_bar`, for a caller that is in a thread already."""
    path = Path(root) / CONFIG_FILE
    try:
        data = _read_config(Path(root))
        return IOSuccess(_policy_from(json.loads(data.decode("utf-8-sig"))))
    except (FileNotFoundError, NotADirectoryError):
        return IOSuccess(DEFAULT_WRITE_BAR)
    except OSError as error:
        reason = error.strerror or str(error)
    except json.JSONDecodeError as error:
        reason = f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
    except (UnicodeError, RecursionError) as error:
        reason = f"not UTF-8 JSON: {error}"
    except ValueError as error:
        reason = str(error)
    return IOFailure(StoreConfigInvalid(path=path, reason=reason))


def _read_config(root: Path) -> bytes:
    """Raises ``OSError``."""
    if not is_bare(root):
        return read_file(root, CONFIG_FILE, _MAX_BYTES)
    found = split(attempt("cat-file", _committed_config, root.absolute()))
    if not isinstance(found, Success):
        raise OSError(str(found.failure()))
    if (data := found.unwrap()) is None:
        raise FileNotFoundError
    return data


def _committed_config(fx: GitFx, root: Path) -> bytes | None:
    tip = resolve_commit(fx, root, "HEAD")
    if not (tip and (blob := top_file(fx, root, tip, CONFIG_FILE))):
        return None
    [data] = read_blobs(fx, root, [blob.sha], limit=_MAX_BYTES) if blob.mode.startswith("100") else [None]
    if not isinstance(data, bytes):
        raise OSError(f"it is not a regular file of at most {_MAX_BYTES:,} bytes")
    return data


def _require(holds: object, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)


def _section(value: Any, name: str, *keys: str) -> dict[str, Any]:
    _require(isinstance(value, dict), f"{name} must be an object")
    for key in value:
        _require(key in keys, f"{name} has the unknown key {key!r}; it takes {', '.join(keys)}")
    return dict(value)


def _policy_from(value: object) -> WriteBarPolicy:
    config = _section(value, "the top level", "writeBar", "v1Doors", "curator")
    _check_typescript_keys(config)
    bar = _section(config.get("writeBar", {}), "writeBar", "refusedTypes", "requireAnchor")
    anchor, listed = bar.get("requireAnchor", False), bar.get("refusedTypes", [])
    _require(isinstance(anchor, bool), "writeBar.requireAnchor must be true or false")
    _require(isinstance(listed, list), "writeBar.refusedTypes must be a list")
    refused: dict[str, str] = {}
    for at, item in enumerate(listed):
        name = f"writeBar.refusedTypes[{at}]"
        if isinstance(item, str):
            item = {
                "type": item,
                "reason": f"this store does not take {item.lower()} records ({CONFIG_FILE})",
            }
        entry = _section(item, name, "type", "reason")
        kind, reason = entry.get("type", ""), entry.get("reason", "")
        kind = kind.strip().lower() if isinstance(kind, str) else kind
        _require(kind in MEMORY_TYPES, f"{name}: {kind!r} is not one of {', '.join(MEMORY_TYPES)}")
        _require(reason and isinstance(reason, str), f"{name}.reason must be a string that is not empty")
        _require(kind not in refused, f"{name}: {kind} is listed twice")
        refused[kind] = reason
    return WriteBarPolicy(refused_types=refused, require_anchor=anchor)


def _check_typescript_keys(config: Mapping[str, Any]) -> None:
    """Check the keys that only the TypeScript tool uses, so that both tools refuse the same files."""
    doors = ("open", "closed-in-session", "closed")
    _require(config.get("v1Doors", "open") in doors, f"v1Doors must be one of {', '.join(doors)}")
    curator = _section(config.get("curator", {}), "curator", "writerBuckets", "placementQuota")
    buckets, quota = curator.get("writerBuckets", []), curator.get("placementQuota", 0)
    _require(
        isinstance(buckets, list)
        and all(isinstance(name, str) and name and "/" not in name for name in buckets),
        "curator.writerBuckets must be a list of names without a slash",
    )
    _require(
        not isinstance(quota, bool) and quota in range(201),
        "curator.placementQuota must be a whole number from 0 to 200",
    )
