"""Which files an import reads without their having been named."""

import pytest

from memhtml._notes.files import Reading
from tests.notes.kit import save
from tests.support import git

PROJECT = {
    ".gitignore": "venv/\ndist/\nCLAUDE.local.md\n*.private.md\n",
    "docs/a.md": "Public.",
    "docs/b.private.md": "Private.",
    "venv/lib/site-packages/foo/README.md": "Foo.",
    "dist/out.md": "Built.",
    "CLAUDE.local.md": "- Mine.",
}


@pytest.fixture
def project(tmp_path):
    folder = save(tmp_path / "project", PROJECT)
    git(folder, "init", "--quiet")
    return folder


def read(*paths):
    return Reading(list(map(str, paths)), None)


def bodies(*paths):
    return sorted(note.draft.body for note in read(*paths).notes)


def problems(*paths):
    return {source.relative: source.problems[0] for source in read(*paths).sources if source.problems}


def test_what_git_ignores_is_left_out_unless_it_is_named_or_tracked(project):
    assert bodies(project) == bodies(project / "docs") == bodies(project.parent) == ["Public."]
    assert read(project).ignored == [str(project / "CLAUDE.local.md"), str(project / "docs/b.private.md")]
    assert bodies(project, project / "CLAUDE.local.md", project / "dist") == ["Built.", "Mine.", "Public."]
    git(project, "add", "--force", "dist/out.md")
    assert bodies(project) == ["Built.", "Public."]


def test_every_list_of_what_to_ignore_counts(project):
    files = {".git/info/exclude": "own.md", "own.md": "Own.", "inner/.gitignore": "x.md", "inner/x.md": "X."}
    save(project, files | {"inner/dist/y.md": "Inner.", "docs/.gitignore": "memory.json"})
    save(project, {"docs/memory.json": '[{"memory": "Likes tea"}]'})
    git(project / "inner", "init", "--quiet")
    assert bodies(project) == ["Inner.", "Public."]


def test_nothing_is_read_where_git_cannot_say_what_it_ignores(project):
    save(project, {".git/config": "[broken"})
    assert bodies(project) == []
    assert "git cannot tell" in problems(project)["."]
    assert bodies(project / "docs/a.md") == ["Public."]


def test_no_include_or_link_leads_to_an_ignored_file_or_out_of_the_project(project, tmp_path):
    save(tmp_path, {"outside/diary.md": "Diary."})
    save(project, {"AGENTS.md": "@CLAUDE.local.md @dist/out.md @../outside/diary.md @docs/a.md"})
    for name, target in (("p.md", "docs/b.private.md"), ("o.md", "../outside/diary.md"), ("built", "dist")):
        (project / name).symlink_to(target)
    assert bodies(project) == bodies(project / "AGENTS.md") == ["Public."]
    assert set(problems(project)) == {"CLAUDE.local.md", "dist/out.md", "p.md", "o.md", "built"}
    assert bodies(project / "AGENTS.md", project / "o.md") == ["Diary.", "Public."]


@pytest.mark.parametrize(("link", "target"), [(".claude", "shared"), (".claude/rules", "../shared/rules")])
def test_a_linked_folder_is_read_once_by_the_name_of_its_link(tmp_path, link, target):
    save(tmp_path, {"shared/rules/r.md": "- One.\n- Two."})
    (tmp_path / link).parent.mkdir(exist_ok=True)
    (tmp_path / link).symlink_to(target)
    (tmp_path / "shared/loop").symlink_to("..")
    assert bodies(tmp_path) == bodies(tmp_path / link) == ["One.", "Two."]


def test_a_folder_that_is_linked_from_outside_is_named(tmp_path):
    save(tmp_path, {"shared/rules/r.md": "- One.", "project/AGENTS.md": "- Two."})
    (tmp_path / "project/.claude").symlink_to("../shared")
    assert "leads out of the folder" in problems(tmp_path / "project")[".claude"]
    assert bodies(tmp_path / "project", tmp_path / "project/.claude") == ["One.", "Two."]
    assert problems(tmp_path / "project", tmp_path / "project/.claude") == {}
