"""What a project's `.memhtml.toml` says. Anyone who can commit to the project may have written it."""

import os
import re
import tomllib
from pathlib import Path

from memhtml._core.format.paths import workspace_problem
from memhtml._core.format.secrets import redacted
from memhtml._core.git.project import TEAM_FILE, main_folder
from memhtml._core.git.project.membership import Terms
from memhtml._core.os.links import read_file
from memhtml.effect import Raise
from memhtml.store._team.failures import TeamRefused

DEFAULT_BRANCH = "memhtml"
_MOST_BYTES = 1 << 16
_MOST_CHARACTERS = {"remote": 1000, "branch": 100, "workspace": 200, "write": 20}
_USER_AND_HOST = r"(?:\w[\w.+-]*@)?(?:[^\W_][\w.-]*|\[[0-9a-fA-F:.]+\])"
_ON_A_HOST = (
    rf"(?:https?|ssh|git)://{_USER_AND_HOST}(?::\d+)?/(?!-)[^\s?#]+"
    rf"|(?!\w+://){_USER_AND_HOST}:(?![-:])[^\s?#]+"
)
_BRANCH = r"[^\W_][\w-]*(?:[./][^\W_][\w-]*)*"
# The names under which code is usually kept. A branch of any other name is judged by what it holds.
_FOR_CODE = ("head", "main", "master", "trunk", "develop", "gh-pages")


def read_terms(fx: Raise[TeamRefused], top: Path, personal: Path) -> Terms:
    """The terms in the file of the project at ``top``, for the person whose store is ``personal``. It blocks."""

    def refusal(problem: str) -> TeamRefused:
        advice = f"Mend {top / TEAM_FILE}, or delete it. Until then, only your personal store is used."
        return TeamRefused(reason=f"{TEAM_FILE} is refused: {problem}", advice=advice)

    try:
        values = tomllib.loads(_text_of(read_file(top, TEAM_FILE, _MOST_BYTES)))
    except OSError as error:
        fx.fail(refusal("it is a symbolic link" if (top / TEAM_FILE).is_symlink() else str(error.strerror)))
    except (ValueError, RecursionError) as error:
        place = re.search(r"\(at [\w ,]+\)$", str(error))
        fx.fail(refusal("it is not TOML in UTF-8" + (f" {place[0]}" if place else "")))
    # A setting that is misspelt, or is a later release's, may be one that holds something back.
    if not values.keys() <= _MOST_CHARACTERS.keys():
        fx.fail(refusal(f"it may set only {', '.join(_MOST_CHARACTERS)}, in lower case"))
    values = {"branch": DEFAULT_BRANCH, "write": "direct", **values}
    for key in _MOST_CHARACTERS:
        if not isinstance(values.get(key), str):
            fx.fail(refusal(f'it needs a line {key} = "..."'))
    if (write := values["write"].strip().lower()) not in ("direct", "propose"):
        fx.fail(refusal('write must be "direct" or "propose"'))
    terms = Terms(values["remote"].strip(), values["branch"].strip(), values["workspace"].strip(), write)
    if problem := terms_problem(terms, top, personal):
        fx.fail(refusal(problem))
    return terms


def _text_of(content: bytes) -> str:
    return content.decode("utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")


def terms_problem(terms: Terms, top: Path, personal: Path) -> str | None:
    """Why a team cannot have these terms, or ``None``. It quotes none of them, since agents may be shown it."""
    for key, value in terms._asdict().items():
        if not 0 < len(value) <= _MOST_CHARACTERS[key] or not value.isprintable():
            return f"the {key} must be one line of up to {_MOST_CHARACTERS[key]} characters"
    if without_credentials(terms.remote) != terms.remote or redacted(terms.remote) != terms.remote:
        return "the remote holds a password or a token"
    return (
        address_problem(terms.remote, top, personal)
        or _branch_problem(terms.branch)
        or _workspace_problem(terms.workspace)
    )


def address_problem(address: str, top: Path, personal: Path) -> str | None:
    """Why git must not be given this address, or ``None``."""
    if ".." in re.split(r"[/\\:]", re.sub("(?i)%2e", ".", address)):
        return "the remote has a path that climbs"
    path = address.removeprefix("file://")
    if not path.startswith("/") or (path != address and "%" in path):
        is_on_a_host = re.fullmatch(_ON_A_HOST, address)
        return (
            None if is_on_a_host else "the remote must be an https, ssh or git address, or an absolute path"
        )
    # A push to a folder runs the hooks there, which a project could bring along among its own files.
    places = (
        Path(os.path.normpath("/" + path.lstrip("/"))),
        *(Path(os.path.realpath(path + end)) for end in ("", ".git")),
    )
    ours = (top, main_folder(top), Path(os.path.realpath(personal)), Path("/proc"), Path("/dev/fd"))
    if any(place.is_relative_to(folder) for place in places for folder in ours):
        return "the remote lies inside the project, or your personal store"
    return None


def _branch_problem(branch: str) -> str | None:
    if not re.fullmatch(_BRANCH, branch) or re.search(r"\.lock(/|$)|^refs/", branch):
        return "the branch must be a plain name, such as memhtml"
    return "the branch is one on which code is kept" if branch.lower() in _FOR_CODE else None


def _workspace_problem(name: str) -> str | None:
    is_path = name.startswith(("-", "/", "~", "\\")) or {".", ".."} & set(re.split(r"[/\\]", name))
    if is_path or workspace_problem(name) or name.lower() == "auto" or re.search(r"[`<>]|::", name):
        return "the workspace must be a plain name, such as acme/shop"
    return None


def without_credentials(address: str) -> str:
    """The address without a password or a query. Over HTTP the user goes too, since a token may stand there."""
    if "://" not in address or address.startswith("file://"):
        return address
    scheme, _, rest = address.partition("://")
    user, at, rest = re.sub(r"[?#][^@]*$", "", rest).rpartition("@")
    if "/" in user and ":" not in user.partition("/")[0]:  # the @ is part of the path
        return f"{scheme}://{user}{at}{rest}"
    return f"{scheme}://{user.partition(':')[0]}@{rest}" if at and scheme == "ssh" else f"{scheme}://{rest}"
