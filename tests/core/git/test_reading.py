"""The short cuts that start no git agree with git, or leave the answer to it."""

import asyncio
import random
import subprocess

import pytest

from memhtml import Store
from memhtml._core.git import objects, process
from memhtml._core.git.layout import layout_of
from memhtml._core.git.process import attempt
from memhtml._core.git.reading import AskGit, Reader
from memhtml._core.git.settings import plain_user
from memhtml.failures import StoreDamaged
from memhtml.record import Draft
from tests.support import assert_clean, failed, git, ok


def fact(number):
    return Draft(title=f"Fact {number}", claim=f"Fact number {number} holds.")


def history(root, object_format):
    """A repository of random commits, in which names pass between files, links and folders."""
    rng, stream = random.Random(3), []
    git(root, "init", "-q", "--bare", "-b", "main", f"--object-format={object_format}")
    lines = [f"{rng.random()}\n" for _ in range(5000)]
    for number in range(25):
        stream.append(f"commit refs/heads/main\ncommitter A <a@b> {number + 1} +0000\ndata 0\n")
        for _ in range(4):
            path = "/".join(rng.choices(["a", "a.b", "a0", "é"], k=rng.randint(1, 3)))
            lines[rng.randrange(len(lines))] = f"{rng.random()}\n"
            text, mode = "".join(lines[: rng.choice((0, 30, 5000))]), rng.choice(("100644", "100755"))
            stream.append(
                f"M {mode} inline {path}\ndata {len(text)}\n{text}\n" if rng.random() < 0.8 else f"D {path}\n"
            )
    git(root, "-c", "fastimport.unpackLimit=1000", "fast-import", "--quiet", input="".join(stream))
    return git(root, "rev-list", "--reverse", "main").split()


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
@pytest.mark.parametrize("packing", [None, "true", "false"], ids=["loose", "offset deltas", "id deltas"])
def test_objects_and_differences_are_those_that_git_gives(tmp_path, object_format, packing):
    commits = history(tmp_path, object_format)
    if packing:
        git(tmp_path, "-c", f"repack.useDeltaBaseOffset={packing}", "repack", "-adfq")
    layout = ok(attempt("rev-parse", layout_of, tmp_path))
    listed = git(tmp_path, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split()
    for found in ok(attempt("cat-file", objects.read_objects, tmp_path, listed)):
        assert Reader(layout, 1 << 24).read(found.sha, found.kind) == found.content
    for old, new in zip([None, *commits[::3]], commits[::3], strict=False):
        base = old or layout.object_id(b"tree", b"")
        fields = git(tmp_path, "diff-tree", "-r", "-z", "--raw", "--no-abbrev", base, new).split("\0")
        assert objects.quick_diff(layout, old, new) == [*map(objects.change_from, fields[::2], fields[1::2])]


def test_what_is_missing_large_or_damaged_is_left_to_git(tmp_path):
    [*_, tip] = history(tmp_path, "sha1")
    git(tmp_path, "repack", "-adq")
    layout = ok(attempt("rev-parse", layout_of, tmp_path))
    for budget, sha, kind in (
        (1 << 20, "0" * 40, b"blob"),
        (1 << 20, "../HEAD", b"blob"),
        (1 << 20, tip, b"tree"),
        (99, tip, b"commit"),
    ):
        with pytest.raises(AskGit):
            Reader(layout, budget).read(sha, kind)
    [pack] = layout.packs.glob("*.pack")
    pack.chmod(0o644)
    for damage in (b"", bytes(4000), b"\xff" * 4000, random.Random(1).randbytes(4000)):
        pack.write_bytes(damage)
        with pytest.raises(AskGit):
            Reader(layout, 1 << 20).read(tip, b"commit")
    for start in (
        b"\xe0" + b"\xff" * 20 + bytes(2),
        b"\x60" + b"\xff" * 20 + bytes(2),
    ):  # numbers past 64 bits
        pack.write_bytes(bytes(12) + start)
        with pytest.raises(AskGit):
            Reader(layout, 1 << 20).read(tip, b"commit")


@pytest.mark.parametrize("bare", [True, False])
@pytest.mark.parametrize("damage", [None, b"", b"junk"], ids=["missing", "empty", "junk"])
async def test_a_folder_that_cannot_be_read_is_not_taken_for_an_empty_one(tmp_path, bare, damage):
    ok(await (store := Store(tmp_path)).init(bare=bare))
    ok(await store.write(fact(0)))
    ok(await store.list())
    layout, tip = ok(attempt("rev-parse", layout_of, tmp_path)), git(tmp_path, "rev-parse", "HEAD")
    sha = git(tmp_path, "rev-parse", "HEAD:areas/inbox")
    for pack in layout.packs.rename(layout.packs.with_name("moved")).glob("*.pack"):
        subprocess.run(["git", "-C", tmp_path, "unpack-objects", "-q"], input=pack.read_bytes(), check=True)
    (file := layout.common_dir / "objects" / sha[:2] / sha[2:]).unlink()
    if damage is not None:
        file.write_bytes(damage)
    objects.recent_builds.cache_clear()
    assert type(failed(await store.write(fact(1)))) is StoreDamaged
    assert git(tmp_path, "rev-parse", "HEAD") == tip


@pytest.fixture
def started(monkeypatch):
    """The git commands that this process has run."""
    commands, run_child = [], process.run_child

    def noting(fx, command, *arguments, **options):
        commands.append(command)
        return run_child(fx, command, *arguments, **options)

    monkeypatch.setattr(process, "run_child", noting)
    return commands


@pytest.mark.parametrize("bare", [True, False])
async def test_a_write_starts_no_process_even_after_another_writers(tmp_path, started, bare):
    ok(await (store := Store(tmp_path)).init(bare=bare))
    if list(tmp_path.glob("**/reftable")):
        pytest.skip("only git reads a reftable")
    ok(await store.write(fact(0)))
    objects.recent_builds.cache_clear()  # as if the last commit were another process's
    started.clear()
    ok(await store.write(fact(1)))
    assert started == []
    assert_clean(tmp_path)


async def test_a_batch_is_loaded_as_it_lands_so_the_next_starts_no_process(tmp_path, started):
    ok(await (store := Store(tmp_path)).init())
    if list(tmp_path.glob("**/reftable")):
        pytest.skip("only git reads a reftable")
    ok(await store.apply([fact(number) for number in range(20)]))
    objects.recent_builds.cache_clear()  # as if the last commit were another process's
    started.clear()
    ok(await Store(tmp_path).apply([fact(number) for number in range(20, 40)]))
    assert started == []
    assert_clean(tmp_path)


@pytest.mark.parametrize(
    ("local", "is_plain"),
    [
        ("", True),
        ("[user]\n\tname = Zoë  O-Hara\n", True),
        ("[USER]\r\nemail=a.b+c@example.com \r\nemail = last@example.com\r\n", True),
        ('[user "other"]\nname = Bea\n[alias]\nname = log\n', True),
        ("[user]\n# name = Bea\n", True),
        ("[user] name = Bea\n", False),
        ("[user]\nNAME = Bea\n", False),
        ('[user]\nname = "Bea" ; or so\n', False),
        ("[user]\nname = Bea Jr.\n", False),
        ("[user]\nsigningkey = a\\\nname = Bea\n", False),
        ("[author]\nname = Bea\n", False),
        ("[include]\npath = more\n", False),
    ],
)
def test_a_user_that_is_read_from_the_settings_is_the_one_that_git_names(
    tmp_path, monkeypatch, local, is_plain
):
    monkeypatch.delenv("GIT_CONFIG_GLOBAL")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "git").mkdir()
    (tmp_path / "git/config").write_text("[user]\nname = Overridden\nemail = ada@example.com\n")
    (tmp_path / ".gitconfig").write_text("\ufeff[user]\nname = Ada\n")
    git(tmp_path, "init", "-q", root := tmp_path / "store")
    if list(root.glob("**/reftable")):
        pytest.skip("git is asked in a repository with extensions")
    with (root / ".git/config").open("a", newline="") as config:
        config.write(local)
    named = git(root, "var", "GIT_AUTHOR_IDENT").rsplit(" ", 2)[0]
    assert plain_user(ok(attempt("rev-parse", layout_of, root))) == (named if is_plain else None)


async def test_a_new_bare_store_and_its_first_write_start_only_git_init(tmp_path, started):
    for name in ("first", "second"):
        started.clear()
        ok(await (store := Store(tmp_path / name)).init(bare=True))
        ok(await store.write(fact(0)))
    assert started == ["init"] or (store.root / "reftable").exists()


@pytest.mark.parametrize("bare", [True, False])
async def test_the_author_follows_each_change_of_gits_settings(tmp_path, monkeypatch, bare):
    ok(await (store := Store(tmp_path / "store")).init(bare=bare))
    numbers = iter(range(100))

    async def authors():
        await store.write(fact(next(numbers)))
        await asyncio.gather(*(store.write(fact(next(numbers))) for _ in range(2)))
        await store.write(fact(next(numbers)))
        return set(git(store.root, "log", "-4", "--format=%an %cn").split("\n"))

    assert await authors() == {"Test Test"}
    git(store.root, "config", "include.path", str(tmp_path / "more"))
    for name in ("Ada", "Bea"):
        (tmp_path / "more").write_text(f"[user]\nname = {name}\n")
        assert await authors() == {f"{name} {name}"}
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Cy")
    assert await authors() == {"Cy Bea"}
    ours, gits = (
        git(store.root, "log", "-1", "--format=%ad", "--date=raw"),
        git(store.root, "var", "GIT_AUTHOR_IDENT"),
    )
    assert ours.split()[1] == gits.split()[-1]
    monkeypatch.setenv("GIT_AUTHOR_DATE", "@86400 +0530")
    await authors()
    assert set(git(store.root, "log", "-4", "--format=%ad", "--date=raw").split("\n")) == {"86400 +0530"}
    assert_clean(store.root)
