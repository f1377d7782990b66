"""The brief says whose a preference is, and which project lies around a submodule."""

from collections import Counter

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


async def test_many_preferences_are_traced_in_one_pass_over_the_log(store, tmp_path, monkeypatch):
    for person, kind in (("Ana", "short"), ("Ben", "long"), ("Ana", "plain"), ("Cy", "dated")):
        git(store.root, "config", "user.name", person)
        git(store.root, "config", "user.email", f"{person}@example.com")
        wishes = (f"{person} wants {kind} {thing}." for thing in ("notes", "names", "mails"))
        ok(await store.apply(fact(wish, wish, memory_type="user_preference") for wish in wishes))
    monkeypatch.setenv("GIT_TRACE", str(trace := tmp_path / "trace"))
    lines = [line for line in ok(await store.brief()).markdown.splitlines() if " wants " in line]
    said = Counter(line.partition(" wants")[0] for line in lines)
    mark = "- [the preference of {0}, not of this user] {0}"
    assert said == {mark.format("Ana"): 6, mark.format("Ben"): 3, "- Cy": 3}
    assert trace.read_text().count("git diff-tree --stdin") == 1
    assert trace.read_text().count("git cat-file --batch ") < len(lines)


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
