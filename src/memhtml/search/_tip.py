"""Which commit a ref names now."""

from contextlib import suppress
from pathlib import Path

from memhtml._core.git.objects import resolve_commit
from memhtml._core.git.process import GitFx
from memhtml._core.head.cache import no_commit


def tip_of(fx: GitFx, root: Path, ref: str, last: str | None) -> str:
    """Starting git would be most of a warm search, so it is skipped while the ref's own file holds ``last``."""
    if last and (ref == "HEAD" or ref.startswith("refs/")):
        with suppress(OSError, ValueError):
            named = (root / ".git" / ref).read_text().strip()
            if named.startswith("ref: refs/"):
                named = (root / ".git" / named.removeprefix("ref: ")).read_text().strip()
            if named == last:
                return last
    return resolve_commit(fx, root, ref) or fx.fail(no_commit(ref))
