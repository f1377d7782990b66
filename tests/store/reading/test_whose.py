"""The brief says whose a preference is, and which project lies around a submodule."""

import pytest

from memhtml import Store
from tests.store.facts import fact
from tests.support import cli, git, ok


def clone_for(person, remote):
    root = remote.with_name(person)
    git(remote.parent, "clone", "-q", "-b", "main", remote, root)
    git(root, "config", "user.name", person)
    git(root, "config", "user.email", f"{person}@example.com")
    return Store(root)


@pytest.mark.parametrize("how", ["write", "same title", "batch", "moved by the other"])
async def test_a_teammates_preference_carries_their_name(store, tmp_path, how):
    remote = tmp_path / "remote.git"
    git(tmp_path, "clone", "-q", "--bare", store.root, remote)
    ana, ben = clone_for("Ana", remote), clone_for("Ben", remote)
    for clone, language in ((ana, "Spanish"), (ben, "German")):
        title = "Language" if how == "same title" else language
        draft = fact(title, f"The user wants answers in {language}.", memory_type="user_preference")
        ok(await (clone.apply([draft]) if how == "batch" else clone.write(draft)))
    for clone in (ana, ben, ana):
        ok(await clone.sync())
    if how == "moved by the other":
        for record in ok(await ben.list()).records:
            ok(await ben.move(ok(await ben.update(record.path, title="Mine")).path, "areas/tongues/"))
    for clone, own, other in ((ben, "German", "Ana"), (ana, "Spanish", "Ben")):
        lines = [line for line in ok(await clone.brief()).markdown.splitlines() if "wants answers" in line]
        theirs, mine = sorted(lines, key=lambda line: own in line)
        assert theirs.startswith(f"- [the preference of {other}, not of this user] The user")
        assert mine.startswith(f"- The user wants answers in {own}.")


async def test_one_person_with_two_addresses_is_not_a_stranger(store):
    ok(await store.write(fact("Tabs", "The user wants tabs.", memory_type="user_preference")))
    git(store.root, "config", "user.email", "work@example.com")
    assert "\n- The user wants tabs." in ok(await store.brief()).markdown


async def test_the_brief_of_a_submodule_names_the_outer_workspace(store, tmp_path, monkeypatch):
    shop, lib = tmp_path / "shop", tmp_path / "lib"
    for project in (shop, lib, shop / "unrelated"):
        git(tmp_path, "init", "-q", project)
        git(project, "commit", "-q", "--allow-empty", "-m", "Start")
    git(shop, "-c", "protocol.file.allow=always", "submodule", "-q", "add", lib, "vendor/lib")

    def brief(folder, *flags):
        monkeypatch.chdir(shop / folder)
        return cli("brief", "--repo", store.root, *flags).data["markdown"]

    (shop / "vendor/lib/src").mkdir()
    assert "The project around it has the workspace 'shop'" in brief("vendor/lib/src").replace('"', "'")
    for markdown in (brief("."), brief("unrelated"), brief("vendor/lib", "--workspace", "other")):
        assert "This is a submodule" not in markdown
