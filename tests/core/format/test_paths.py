import subprocess
import unicodedata
from datetime import UTC, datetime, timedelta, timezone
from itertools import islice

import pytest

from memhtml._core.format.paths import (
    Slot,
    candidate_paths,
    fold_path,
    is_root_relative,
    parse_slot,
    path_problem,
    suffixed_paths,
    workspace_of,
)
from memhtml.record import (
    Draft,
    archive_slot,
    href_to_path,
    is_usable_path,
    normalize_path,
    path_to_href,
    slugify,
)
from tests.support import git

AT = datetime(2031, 3, 1, 9, tzinfo=UTC)


def place(title="Clay", at=AT, **fields):
    return next(candidate_paths(Draft(title=title, **fields), at))


def test_normalising_touches_only_slashes():
    assert normalize_path("//Areas//./a\\b/../") == "Areas/./a\\b/.."


def test_an_href_is_the_path_after_one_slash():
    assert path_to_href("areas/a b.html") == path_to_href("/areas/a b.html") == "/areas/a b.html"
    assert href_to_path("//areas/a%20b.html") == "/areas/a%20b.html"


def test_a_usable_path_is_an_html_file_under_a_top_folder():
    assert all(map(is_usable_path, ("/areas//x.html/", "archive/x.html", "projects/A b/é*\n.html")))
    unusable = ("", "areas", "x.html", "Areas/x.html", "areas/x.HTML", "areas/../x.html", "areas/./x.html")
    assert not any(map(is_usable_path, unusable))


def test_a_root_relative_href_has_plain_segments_before_any_query():
    assert all(map(is_root_relative, ("/a", "/a/b.html#//..", "/a?/./", "/..a")))
    assert not any(map(is_root_relative, ("", "/", "a", "//a", "/a//b", "/a/", "/a/..", "/./a#b")))


def test_a_slot_has_a_year_a_generation_and_the_original_path():
    assert archive_slot("areas/x.html", 987) == "archive/0987/areas/x.html"
    twice = archive_slot("archive/2030/areas/x.html", 2031, 10)
    assert parse_slot(twice) == Slot(2031, 10, "archive/2030/areas/x.html")
    assert (
        parse_slot("archive/2031/areas/x.html")
        < parse_slot("archive/2031.2/areas/x.html")
        < parse_slot(twice)
    )


@pytest.mark.parametrize(
    "year", ["2031.1", "2031.02", "203", "2031.", "٢٠٣١", "9" * 5000], ids=lambda y: y[:8]
)
def test_other_folders_of_the_archive_are_not_slots(year):
    assert parse_slot(f"archive/{year}/areas/x.html") is None


def test_the_workspace_is_the_folder_under_projects():
    assert workspace_of("projects/p/tasks/x.html") == workspace_of("archive/2031.2/projects/p/x.html") == "p"
    assert workspace_of("projects/x.html") is workspace_of("areas/p/x.html") is None


def test_paths_fold_alike_across_case_and_composition():
    assert fold_path("areas/CAFÉ.html") == fold_path("areas/cafe\u0301.html") != fold_path("areas/cafe.html")
    assert fold_path("areas/\u212a.html") == fold_path("areas/K.html")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("notes/x.html", "not usable"),
        ("/areas//x.html", "'areas/x.html'"),
        ("areas/a\0.html", "NUL"),
        ("areas/\udc80.html", "surrogate"),
        (f"areas/{'é' * 126}.html", "255"),
        (f"areas/{'a/' * 500}x.html", "1,000"),
        ("areas/.gitignore/x.html", "git keeps"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_a_path_that_cannot_be_written_has_its_cause_named(path, cause):
    assert cause in path_problem(path)


@pytest.mark.parametrize(
    "name",
    [
        *(
            ".git",
            ".GiT",
            ".git. .",
            ".git:x",
            "GIT~1",
            "git~1 ",
            ".g\u200cit",
            "\ufeff.git",
            "a\\.git",
            ".git\\a",
        ),
        *(".gitmodules", ".GITMODULES ", "gitmod~1", "gi7eba~9", "gi7eb~12", "~1234567", "a\\.gitmodules"),
        *(".gitattributes", "gitatt~4", "gi7d29~1", ".gitattribute\u200ds"),
        *(".github", "a.git", ".git.x", "git~2", "git~10", "a~1", "a\\b", "a*", "a\nb", "é"),
    ],
    ids=ascii,
)
def test_a_folder_name_is_refused_exactly_when_git_objects_to_it(tmp_path, name):
    git(tmp_path, "init", "-q", "--template=")
    blob = git(tmp_path, "hash-object", "-w", "--stdin", input="x")
    inner = git(tmp_path, "mktree", input=f"100644 blob {blob}\tx.html\n")
    git(tmp_path, "mktree", "-z", input=f"040000 tree {inner}\t{name}\0")
    checked = subprocess.run(["git", "-C", tmp_path, "fsck", "--strict"], capture_output=True)
    assert bool(path_problem(f"areas/{name}/x.html")) == bool(checked.returncode)


@pytest.mark.parametrize(
    ("title", "slug"), [("Crème Brûlée: v2!", "creme-brulee-v2"), ("Straße", "stra-e"), ("日本", "untitled")]
)
def test_a_slug_is_ascii_kebab(title, slug):
    assert slugify(title) == slug


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"path": "/areas//X.html", "memory_type": "arc"}, "areas/X.html"),
        ({"path": "../x.html"}, "areas/inbox/clay.html"),
        ({"memory_type": "arc", "workspace": "w"}, "areas/arcs/clay.html"),
        ({"memory_type": "task", "workspace": "My Shop"}, "projects/my-shop/tasks/clay.html"),
        ({"memory_type": "task", "tags": "t"}, "areas/inbox/tasks/clay.html"),
        ({"workspace": "w", "tags": "t"}, "projects/w/clay.html"),
        ({"tags": [" ", "Pottery", "b"]}, "resources/pottery/clay.html"),
        ({"tags": ["People", "b"], "entities": "person:ana"}, "areas/inbox/clay.html"),
        ({"memory_type": "verdict", "tags": "t"}, "areas/inbox/clay.html"),
        ({"workspace": "AUX"}, "projects/aux_/clay.html"),
        ({"tags": "com1"}, "resources/com1_/clay.html"),
    ],
)
def test_the_first_rule_that_matches_places_a_record(fields, path):
    assert place(**fields) == path


def test_an_episode_is_named_by_its_utc_day_outside_the_limit():
    at = AT.astimezone(timezone(timedelta(hours=-11)))
    paths = candidate_paths(Draft(title="x" * 300, memory_type="episodic"), at)
    first = next(paths)
    assert first == f"areas/inbox/20310301-{'x' * 80}.html"
    assert next(paths) == next(suffixed_paths(first)) == f"areas/inbox/20310301-{'x' * 78}-2.html"


@pytest.mark.parametrize(
    ("title", "stem"),
    [
        ("a" * 60 + " " + "b" * 30, "a" * 60),
        ("a" * 59 + " " + "b" * 30, "a" * 59 + "-" + "b" * 20),
        ("a" * 70 + " " + "b" * 9 + " c", "a" * 70 + "-" + "b" * 9),
        (unicodedata.normalize("NFD", "Отчёт: МАЙ/июнь"), "отчёт-май-июнь"),
        ("किताब", "किताब"),
        ("語" * 300, "語" * 60),
        ("🚀 ✅\ufe0f", "untitled"),
        ("CON", "con-2"),
        ("Index", "index-2"),
    ],
    ids=lambda value: ascii(value[:8]),
)
def test_a_title_gives_a_name_that_any_system_can_check_out(title, stem):
    assert place(title) == f"areas/inbox/{stem}.html"


@pytest.mark.parametrize("title", ["Clay", "x" * 78 + " 2", "𠀀" * 100], ids=["short", "ends in -2", "wide"])
def test_a_derived_path_has_a_thousand_distinct_candidates(title):
    paths = list(candidate_paths(Draft(title=title), AT))
    assert len(set(paths)) == len(paths) == 1000
    assert paths[-1].endswith("-1000.html")
    assert not any(map(path_problem, paths))


def test_an_explicit_path_is_never_suffixed():
    assert list(candidate_paths(Draft(title="x", path="areas/y.html"), AT)) == ["areas/y.html"]


def test_a_taken_path_is_suffixed_where_it_is():
    assert list(islice(suffixed_paths("areas/A b.html"), 2)) == ["areas/A b-2.html", "areas/A b-3.html"]
