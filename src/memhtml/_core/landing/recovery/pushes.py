"""The repair of a bare store that a push could harm, as one that ``git clone --bare`` made."""

from collections.abc import Sequence

from memhtml._core.git.bare import add_push_settings, missing_push_settings
from memhtml._core.git.process import GitFx
from memhtml._core.landing.recovery.note import Note
from memhtml._core.landing.recovery.site import Site


def find_missing_settings(fx: GitFx, site: Site, note: Note) -> Sequence[str]:
    return missing_push_settings(site.root)


async def add_settings(site: Site, keys: Sequence[str]) -> None:
    await site.run(add_push_settings, site.root, keys)
