"""The bearer tokens of a store, of which only digests are kept. All of it blocks, and raises ``OSError``.

Each token is one file, named by its digest, in git's own folder. No commit, clone, ``git clean`` or removal of the
caches reaches that, and a server finds a token with one read, so it needs no copy that could outlive a revocation.
"""

import errno
import hashlib
import json
import re
import secrets
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import final

import attrs
from attrs.validators import deep_iterable, instance_of, optional

from memhtml._core.os.clock import instant, utc_now
from memhtml._core.os.files import sync_directory, write_atomically
from memhtml._core.os.flock import KernelLock

_FOLDER = "memhtml-tokens"
_FORM = re.compile(r"memhtml_[0-9a-f]{64}(?:_(?P<user>[0-9a-z]{1,128}))?")


def _names(given: Iterable[str]) -> tuple[str, ...]:
    return tuple(given)


@final
@attrs.frozen(kw_only=True)
class Token:
    """What a token allows. With no ``workspaces`` it reaches the whole store. Times are in UTC, as in a record."""

    name: str = attrs.field(validator=instance_of(str))
    read_only: bool = attrs.field(validator=instance_of(bool))
    workspaces: tuple[str, ...] = attrs.field(converter=_names, validator=deep_iterable(instance_of(str)))
    created_at: str = attrs.field(validator=instance_of(str))
    expires_at: str | None = attrs.field(validator=optional(instance_of(str)))

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= instant(utc_now())


def new_secret(user_digest: str | None = None) -> str:
    """A token's text. That of a user ends with the digest by which a server finds the user's store."""
    return f"memhtml_{secrets.token_hex(32)}" + (f"_{user_digest}" if user_digest else "")


def user_digest_in(secret: str) -> str | None:
    found = _FORM.fullmatch(secret)
    return found["user"] if found else None


def digest_of(secret: str) -> str:
    """A token has 256 random bits, so it needs no salt and no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Tokens:
    """The tokens of the repository whose git folder is ``git_dir``."""

    def __init__(self, git_dir: Path) -> None:
        self._folder = git_dir / _FOLDER

    def find(self, secret: str) -> Token | None:
        """The token with this text, even if it has expired."""
        return _read(self._folder / digest_of(secret))

    def all(self) -> list[Token]:
        return sorted(self._by_file().values(), key=lambda token: token.name)

    def add(self, token: Token, secret: str) -> bool:
        """Keep a token, in place of an expired one of its name. Gives ``False`` if a live one has that name."""
        with self._locked():
            if not all(namesake.expired for namesake in self._named(token.name).values()):
                return False
            self._remove(token.name)
            content = json.dumps(attrs.asdict(token)).encode()
            write_atomically(self._folder / digest_of(secret), content, mode=0o600)
        return True

    def revoke(self, name: str) -> Token | None:
        """Remove the token of this name, and give it, if there is one."""
        with self._locked():
            return self._remove(name)

    def _remove(self, name: str) -> Token | None:
        found = self._named(name)
        for file in found:
            file.unlink()
            sync_directory(self._folder)
        return next(iter(found.values()), None)

    def _named(self, name: str) -> dict[Path, Token]:
        """The log finds an author in any letter case, so names that differ only in that are one name."""
        return {
            file: token for file, token in self._by_file().items() if token.name.casefold() == name.casefold()
        }

    def _by_file(self) -> dict[Path, Token]:
        try:
            files = [file for file in self._folder.iterdir() if re.fullmatch("[0-9a-f]{64}", file.name)]
        except FileNotFoundError:
            return {}
        return {file: token for file in files if (token := _read(file))}

    def _locked(self) -> AbstractContextManager[object]:
        with suppress(FileExistsError):
            self._folder.mkdir(mode=0o700)
        sync_directory(self._folder.parent)
        return KernelLock(self._folder / "lock").held()


def _read(file: Path) -> Token | None:
    """A field that is missing or unknown may be a limit, so such a file is refused, and never guessed at."""
    try:
        return Token(**json.loads(file.read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):
        reason = "a token's file is damaged, or is from a later release; deleting it revokes that token"
        raise OSError(errno.EINVAL, reason, str(file)) from None
