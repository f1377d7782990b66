"""Decide whether text that holds a credential is refused, or written with a warning."""

from collections.abc import Sequence
from pathlib import Path

from memhtml._core.format.fields import GIVEN
from memhtml._core.format.model import Draft
from memhtml._core.format.secrets import Texts, findings
from memhtml._core.git.process import attempt, is_repository
from memhtml._core.git.settings import setting_of
from memhtml._core.planning.ops import Label, Link, Move, OverlayOp, Put
from memhtml._values import cached_property
from memhtml.effect import Raise, split
from memhtml.failures import CredentialRefused

_FREE_TEXT = tuple(field for field in GIVEN if field.is_text)


def texts_of(draft: Draft) -> Texts:
    """All the free text of a draft."""
    return {
        "the title": draft.title,  # named here so that it comes first
        "the claim": draft.claim,
        "the body": draft.body,
        "the article": draft.article_html,
        **{field.noun: getattr(draft, field.name) for field in _FREE_TEXT},
        "the path": draft.path,
        "the workspace": draft.workspace,
        "the article's data": draft.article_data,
    }


def refuses_secrets(*roots: Path) -> bool:
    """True unless ``memhtml.secrets`` is ``warn`` in one of these repositories, and nothing else in any. It blocks."""
    return {setting for root in roots if (setting := _setting(root))} != {"warn"}


def _setting(root: Path) -> str:
    """The value of ``memhtml.secrets``, which is empty if it has none. If git cannot tell, it is ``refuse``."""
    if not is_repository(root):
        return ""
    said = split(attempt("config", setting_of, root, "memhtml.secrets"))
    return said.map(lambda value: value.strip().lower()).value_or("refuse")


def findings_in_requests(requests: Sequence[Draft | OverlayOp]) -> list[str]:
    """The credentials that a session's requests would add, each with the number of its request."""
    return [
        f"op {at}: {found}"
        for at, request in enumerate(requests, 1)
        for found in findings(_added_by(request))
    ]


def _added_by(request: Draft | OverlayOp) -> Texts:
    match request:
        case Draft():
            return texts_of(request)
        case Put():
            return {"the path": request.path, "the record": request.html}
        case Move():
            return {"the path": request.to}
        case Link():
            return {"the link": request.href}
        case Label():
            return {"the entity": request.entity}
    return {}


class Screen:
    """Checks the texts of one change. It reads the setting once, and only when it has found a credential."""

    def __init__(self, root: Path, allow_secrets: bool) -> None:
        self._root, self._allowed = root, allow_secrets
        self._found: dict[str, None] = {}

    @property
    def warnings(self) -> tuple[str, ...]:
        """All that has been let through."""
        return tuple(self._found)

    def check(self, fx: Raise[CredentialRefused], texts: Texts) -> tuple[str, ...]:
        """The warnings for these texts. It fails instead if the store refuses credentials. It may block."""
        if found := findings(texts):
            self.admit(fx, found)
        return found

    def admit(self, fx: Raise[CredentialRefused], found: Sequence[str]) -> None:
        """As `check`, for findings that the caller has made."""
        if found and not self._allowed and self._refuses:
            fx.fail(CredentialRefused(findings=tuple(found)))
        self._found |= dict.fromkeys(found)

    @cached_property
    def _refuses(self) -> bool:
        return refuses_secrets(self._root)
