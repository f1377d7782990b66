"""A project keeps its workspace whatever becomes of its name, and shares it with no other."""

import shutil

import pytest

from memhtml import Store
from memhtml.record import Draft, Edge
from memhtml.store import Filter, WorkspaceExists, WorkspaceNotFound
from memhtml.testing import temporary_store
from tests.support import failed, git, ok


@pytest.fixture
def store():
    with temporary_store() as made:
        yield made


def commit(folder, text):
    git(folder, "commit", "-q", "--allow-empty", "-m", text)


def repository(folder, origin=None, *, empty=False):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q", "-b", "main")
    if not empty:
        commit(folder, str(folder))
    if origin:
        git(folder, "remote", "add", "origin", origin)
    return folder


def clone(source, folder, origin, *options):
    git(source, "clone", "-q", *options, f"file://{source}", folder)
    git(folder, "remote", "set-url", "origin", origin)
    return folder


def fact(title, workspace, claim=None, **fields):
    return Draft(title=title, claim=claim or f"{title} holds.", workspace=workspace, **fields)


async def found(store, folder):
    return ok(await store.workspace_for(folder, remember="if-used"))


async def work_in(store, folder):
    """Write a fact as an agent in that folder would, and give its workspace."""
    name = ok(await store.workspace_for(folder, remember="always")).name
    ok(await store.write(fact(f"Fact of {folder.name}", name)))
    return name


async def second_machine(store, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "-b", "main", "remote.git")
    git(store.root, "remote", "add", "origin", tmp_path / "remote.git")
    ok(await store.sync())
    git(tmp_path, "clone", "-q", "remote.git", "second")
    return Store(tmp_path / "second")


async def test_a_project_is_named_by_its_setting_its_origin_or_its_folder(store, tmp_path, monkeypatch):
    async def name(folder):
        return ok(await store.workspace_for(folder)).name

    monkeypatch.setenv("HOME", str(tmp_path))
    shop, linked = tmp_path / "shop", tmp_path / "linked"
    (shop / "src").mkdir(parents=True)
    git(tmp_path, "init", "-q")  # a repository of dotfiles
    assert (await name(tmp_path), await name(shop / "src")) == (None, "src")
    git(repository(shop), "worktree", "add", "-q", linked)
    assert await name(shop / "src") == await name(linked) == "shop"
    for url, expected in {
        "git@example.com:acme/store.git": "acme/store",
        "https://ana:wo/rd@example.com/acme/store/?token=x": "acme/store",
        "ssh://git@example.com:22/north/backend/api.git": "north/backend/api",
        "git@example.com:south/backend/api.git": "south/backend/api",
        "https://acme@dev.azure.com/acme/web/_git/store": "acme/web/store",
        "git@ssh.dev.azure.com:v3/acme/web/store": "acme/web/store",
        "ssh://example.com/home/ana/git/store.git": "git/store",
        "/media/ana/git/store.git": "git/store",
    }.items():
        git(shop, "config", "remote.origin.url", url)
        assert await name(linked) == expected
    git(shop, "config", "memhtml.workspace", "Склад")
    assert await name(linked) == "Склад"


async def test_a_hidden_bare_repository_is_named_by_the_folder_that_holds_it(store, tmp_path):
    for name in ("one", "two"):
        git(tmp_path, "init", "-q", "--bare", f"{name}/.bare")
        git(repository(tmp_path / f"seed-{name}"), "push", "-q", tmp_path / name / ".bare", "main")
        git(tmp_path / name / ".bare", "worktree", "add", "-q", "../main", "main")
        assert (await found(store, tmp_path / name / "main")).name == name


@pytest.mark.parametrize("empty", [False, True])
async def test_a_project_is_known_after_each_change_and_on_another_machine(store, tmp_path, empty):
    (shop := tmp_path / "shop").mkdir()
    assert await work_in(store, shop) == "shop"
    assert (await found(store, repository(shop, empty=empty))).name == "shop"
    moved = shop.rename(tmp_path / "boutique")
    assert (await found(store, moved)).name == "shop"
    for url in ("https://ana:hunter2@example.com/acme/store", "git@example.com:other/market.git"):
        git(moved, "config", "remote.origin.url", url)
        assert (await found(store, moved)).name == "shop"
    tip = ok(await store.tip())
    assert (await found(store, moved)).others == () and ok(await store.tip()) == tip
    everything = git(store.root, "log", "-p")
    assert "hunter2" not in everything and str(tmp_path) not in everything
    commit(moved, "later")
    shallow = clone(moved, tmp_path / "elsewhere", "https://example.com/other/market", "--depth=1")
    assert (await found(await second_machine(store, tmp_path), shallow)).name == "shop"
    assert git(store.root, "status", "--porcelain") == ""


async def test_a_fork_and_a_mirror_are_the_same_project(store, tmp_path):
    shop = repository(tmp_path / "shop", "git@example.com:acme/shop.git")
    mirror = clone(shop, tmp_path / "mirror", "git@work:acme/shop.git")
    commit(shop, "second")
    await work_in(store, shop)
    commit(shop, "third")
    fork = clone(shop, tmp_path / "fork", "git@example.com:ana/shop.git")
    shallow = clone(shop, tmp_path / "shallow", "git@example.com:bo/shop.git", "--depth=1")
    unsure = await found(store, shallow)
    assert (unsure.name, unsure.others) == ("bo/shop", ("acme/shop",))
    git(shallow, "remote", "add", "upstream", "https://example.com/acme/shop")
    assert [(await found(store, each)).name for each in (mirror, fork, shallow)] == ["acme/shop"] * 3


async def test_projects_that_were_made_from_one_template_stay_apart(store, tmp_path):
    template = repository(tmp_path / "template", "git@example.com:acme/template.git")
    await work_in(store, template)
    for number, path in enumerate(("acme/shop", "acme/blog", "north/backend/api", "south/backend/api")):
        made = clone(template, tmp_path / str(number), f"git@example.com:{path}.git")
        if path.endswith("api"):
            commit(made, path)
        assert await work_in(store, made) == path
    copy = shutil.copytree(template, tmp_path / "copy")
    git(copy, "remote", "remove", "origin")
    assert await work_in(store, copy) == "copy"


TEMPLATE = "git@example.com:acme/template.git"


def set_origin(folder, name):
    git(folder, "remote", "set-url", "origin", f"git@example.com:acme/{name}.git")


async def test_a_clone_of_a_template_leaves_the_templates_workspace_behind(store, tmp_path):
    template = repository(tmp_path / "template", TEMPLATE)
    shop = clone(template, tmp_path / "shop", TEMPLATE)
    assert [await work_in(store, folder) for folder in (template, shop)] == ["acme/template"] * 2
    set_origin(shop, "shop")
    assert await work_in(store, shop) == "acme/shop"
    assert (await found(store, shop)).others == ("acme/template",)
    later = clone(template, tmp_path / "later", TEMPLATE)
    assert [(await found(store, folder)).name for folder in (template, later)] == ["acme/template"] * 2


async def test_the_clones_of_a_template_that_had_no_workspace_do_not_meet_in_the_first_ones(store, tmp_path):
    template, names = repository(tmp_path / "template"), []
    for name in ("shop", "blog", "wiki"):
        made = clone(template, tmp_path / name, TEMPLATE)
        assert set((await found(store, made)).others) == set(names)
        names.append(await work_in(store, made))
        set_origin(made, name)
        assert (await found(store, made)).name == names[-1]
    assert len(set(names)) == 3


async def test_every_clone_of_a_renamed_project_keeps_its_workspace(store, tmp_path):
    desk = repository(tmp_path / "desk", "git@example.com:acme/shop.git")
    laptop = clone(desk, tmp_path / "laptop", "git@example.com:acme/shop.git")
    await work_in(store, desk), await work_in(store, laptop)
    for name in ("store", "market"):
        for folder in (desk, laptop):
            set_origin(folder, name)
            assert [(await found(store, each)).name for each in (desk, laptop)] == ["acme/shop"] * 2


async def test_of_two_clones_that_each_began_a_workspace_only_one_takes_it_to_a_new_name(store, tmp_path):
    template, second = repository(tmp_path / "template"), await second_machine(store, tmp_path)
    clones = [clone(template, tmp_path / name, TEMPLATE) for name in ("a", "b")]
    await work_in(store, clones[0]), await work_in(second, clones[1])
    ok(await second.sync()), ok(await store.sync())
    for folder in clones:
        set_origin(folder, folder.name)
    first, other = [await found(store, folder) for folder in clones]
    assert (first.name, other.name, other.others) == ("acme/template", "acme/b", ("acme/template",))


async def test_a_plain_folder_that_was_renamed_is_told_of_its_workspace(store, tmp_path):
    (notes := tmp_path / "notes").mkdir(), (other := tmp_path / "other").mkdir()
    await work_in(store, notes)
    renamed = await found(store, notes.rename(tmp_path / "thesis"))
    assert (renamed.name, renamed.others, (await found(store, other)).others) == ("thesis", ("notes",), ())


async def test_a_project_is_told_of_the_folder_in_which_release_1_0_mixed_such_names(store, tmp_path):
    ok(await store.write(fact("Old", "untitled")))
    assert await work_in(store, stock := repository(tmp_path / "склад")) == "склад"
    assert (await found(store, stock)).others == ("untitled",)
    assert (await found(store, repository(tmp_path / "shop"))).others == ()


@pytest.mark.parametrize(
    "projects",
    [
        (("a", "git@example.com:acme/web-app"), ("b", "git@example.com:acme-web/app")),
        (("a", "git@example.com:acme/shop"), ("b", "git@example.org:acme/shop")),
        (("a/api", None), ("b/api", None)),
        (("my_app", "plain"), ("My-App", "plain")),
        (("a/docs", "plain"), ("b/docs", "plain")),
    ],
)
async def test_projects_whose_names_fold_alike_stay_apart(store, tmp_path, projects):
    folders = [tmp_path / folder for folder, _ in projects]
    for folder, (_, origin) in zip(folders, projects, strict=True):
        folder.mkdir(parents=True)
        if origin != "plain":
            repository(folder, origin)
    names = [await work_in(store, folder) for folder in folders]
    assert [workspace.active for workspace in ok(await store.workspaces())] == [1, 1]
    assert [(await found(store, folder)).name for folder in folders] == names


async def test_the_first_project_to_ask_keeps_the_workspace_of_an_earlier_release(store, tmp_path):
    ok(await store.apply([fact("Old", "backend/api"), fact("Older", "shop")]))
    north, south = (repository(tmp_path / name, f"git@example.com:{name}/backend/api") for name in "ns")
    assert (await found(store, north)).name == "backend/api"
    late = await found(store, south)
    assert (late.name, late.others) == ("s/backend/api", ("backend/api",))
    renamed = await found(store, repository(tmp_path / "shop", "git@example.com:acme/store"))
    assert (renamed.name, renamed.others) == ("acme/store", ("shop",))


async def test_a_project_is_told_of_what_an_earlier_release_wrote_later_under_its_old_name(store, tmp_path):
    api = repository(tmp_path / "api", "git@example.com:north/backend/api")
    assert await work_in(store, api) == "north/backend/api"
    ok(await store.write(fact("From a machine on 1.1", "backend/api")))
    here = await found(store, api)
    assert (here.name, here.others) == ("north/backend/api", ("backend/api",))
    assert (
        await work_in(store, repository(tmp_path / "other", "git@example.com:backend/api")) == "backend/api"
    )
    assert (await found(store, api)).others == ()


async def test_two_machines_registers_merge_and_a_damaged_entry_is_passed_over(store, tmp_path):
    shop = repository(tmp_path / "shop")
    await work_in(store, shop)
    second = await second_machine(store, tmp_path)
    assert await work_in(second, clone(shop, tmp_path / "new", "git@example.com:acme/store")) == "acme/store"
    ok(await store.rename_workspace("shop", "boutique"))
    for number, text in enumerate(("[", '{"workspace": 1}', '{"workspace": "x", "tips": [[]]}')):
        (second.root / f".memhtml/projects/{number}.json").write_text(text)
    git(second.root, "add", "-A")
    commit(second.root, "damage")
    for each in (second, store, second):
        ok(await each.sync())
    git(shop, "remote", "add", "origin", "git@example.com:acme/store")
    both = await found(second, shop)
    assert (both.name, both.others) == ("acme/store", ("boutique",))


async def test_a_project_and_a_setting_follow_a_renamed_workspace(store, tmp_path):
    known, unknown, chosen = (repository(tmp_path / name) for name in ("my-app", "legacy", "chosen"))
    git(chosen, "config", "memhtml.workspace", "mine")
    await work_in(store, known)
    ok(await store.apply([fact("One", "legacy"), fact("Two", "mine")]))
    for old in ("my-app", "legacy", "mine"):
        ok(await store.rename_workspace(old, f"New/{old}"))
    names = [(await found(store, each)).name for each in (known, unknown, chosen)]
    assert names == ["New/my-app", "New/legacy", "New/mine"]
    assert (await found(store, repository(tmp_path / "my_app"))).name == "my_app"
    ok(await store.undo(ok(await store.log(workspace="New/my-app")).changes[0].commit_sha))
    assert (await found(store, known)).name == "my-app"


async def test_what_another_machine_wrote_under_the_old_name_is_pointed_out(store, tmp_path):
    await work_in(store, shop := repository(tmp_path / "shop"))
    second = await second_machine(store, tmp_path)
    ok(await store.rename_workspace("shop", "boutique"))
    ok(await second.write(fact("Late", "shop")))
    for each in (second, store):
        ok(await each.sync())
    here = await found(store, shop)
    assert (here.name, here.others) == ("boutique", ("shop",))


async def test_a_folder_whose_name_is_only_separators_has_a_workspace(store, tmp_path):
    assert await work_in(store, repository(tmp_path / "_")) == "untitled"


async def records(store):
    return {record.id: record for record in ok(await store.head()).records()}


async def test_a_rename_is_one_commit_that_keeps_ids_edges_and_history_and_can_be_undone(store, tmp_path):
    ok(await store.apply([fact("Same", "other"), fact("Same", "shop"), fact("Limit", "shop")]))
    ok(await store.write(fact("Gone", "shop", links=[Edge("relates_to", "/projects/shop/same.html")])))
    gone = ok(await store.archive("projects/shop/gone.html"))
    corrected = ok(await store.correct("projects/shop/limit.html", fact("New limit", "shop")))
    for target in (corrected.path, corrected.archived_path):
        ok(await store.link("projects/other/same.html", "relates_to", target))
    second = await second_machine(store, tmp_path)
    before, tip = await records(store), ok(await store.tip())

    done = ok(await store.rename_workspace("Shop", "acme/store"))
    assert (done.moved, done.folded, git(store.root, "rev-parse", "HEAD~")) == (2, 0, tip)
    after = await records(store)
    assert after.keys() == before.keys() and not any("/shop/" in record.html for record in after.values())
    listed = [(each.name, each.active, each.archived) for each in ok(await store.workspaces())]
    assert listed == [("acme/store", 2, 2), ("other", 1, 0)]
    assert ok(await store.doctor()).healthy and git(store.root, "status", "--porcelain") == ""
    assert ok(await store.resolve("projects/shop/limit.html")).id == corrected.id
    assert ok(await store.history(corrected.archived_path))[0].kind == "written"

    ok(await second.update(corrected.path, pinned=True))
    ok(await store.sync())
    ok(await second.sync())
    assert {key: record.path for key, record in (await records(second)).items()} == {
        key: record.path for key, record in after.items()
    }
    assert ok(await second.restore(f"id:{gone.id}")).to == "projects/acme-store/gone.html"
    assert (await records(second))[gone.id].links == (Edge("relates_to", "/projects/acme-store/same.html"),)

    ok(await store.undo(done.commit_sha))
    assert await records(store) == before


async def test_a_workspace_is_merged_only_if_asked(store):
    ours = [fact("Same", "a", tags=["ours"], pinned=True), fact("Port", "a", "The port of billing is 80.")]
    theirs = [fact("Same", "b"), fact("Port", "b", "The port of billing is 443."), fact("Outside", "c")]
    ok(await store.apply([*ours, *theirs]))
    ok(await store.link("projects/c/outside.html", "relates_to", "projects/a/same.html"))
    before = await records(store)
    assert failed(await store.rename_workspace("a", "B")) == WorkspaceExists(name="b")
    assert failed(await store.rename_workspace("d", "b")) == WorkspaceNotFound(name="d")
    assert "one line" in str(failed(await store.rename_workspace("a", " ")))

    done = ok(await store.rename_workspace("a", "b", merge=True))
    assert (done.moved, done.folded) == (1, 1)
    assert [workspace.name for workspace in ok(await store.workspaces())] == ["b", "c"]
    kept = ok(await store.read("projects/b/same.html"))
    assert kept.pinned and kept.tags == ("ours",)
    assert ok(await store.read("projects/c/outside.html")).links == (Edge("relates_to", f"/{kept.path}"),)
    assert len(ok(await store.conflicts(Filter(workspace="b")))) == 1 and ok(await store.doctor()).healthy
    ok(await store.undo(done.commit_sha))
    assert {key: record.path for key, record in (await records(store)).items()} == {
        key: record.path for key, record in before.items()
    }
