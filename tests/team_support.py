"""A project with a bare remote, and people who each have a home, a checkout of it and a personal store."""

import contextlib
import subprocess
from unittest import mock

from memhtml import Store
from memhtml.record import Draft
from tests.support import cli, git, ok

WORKSPACE = "acme/shop"
FOLDER = "projects/acme-shop"


def make_origin(place, *options):
    """The project's bare repository, with one commit of code and a tag."""
    origin, first = place / "host" / "acme" / "shop.git", place / "first"
    git(place, "init", "--quiet", "--bare", "--initial-branch=main", *options, origin)
    git(place, "init", "--quiet", "--initial-branch=main", *options, first)
    (first / "app.py").write_text("RETRY_LIMIT = 3\n")
    git(first, "add", ".")
    git(first, "commit", "--quiet", "-m", "Start")
    git(first, "tag", "v1")
    git(first, "push", "--quiet", origin, "main", "v1")
    return origin


def fact(text, **fields):
    return Draft(**{"title": text.rstrip("."), "claim": text, "workspace": WORKSPACE, **fields})


class Person:
    """In the library, people share the tests' state folder, where their clones are kept apart by personal store."""

    def __init__(self, place, name, origin):
        self.name, self.home = name, place / name
        self.project = self.home / "shop"
        git(place, "clone", "--quiet", origin, self.project)
        git(self.project, "config", "user.name", name.title())
        git(self.project, "config", "user.email", f"{name}@work.example")
        self.store = Store(self.home / "memhtml", project=self.project)
        self.team = None
        self.env = {
            "HOME": str(self.home),
            "XDG_STATE_HOME": str(self.home / "state"),
            "MEMHTML_ROOT": str(self.store.root),
        }

    async def start(self, **options):
        self.team = ok(await self.store.init_team(**options)).team
        self.publish()
        return self

    def publish(self):
        git(self.project, "add", ".memhtml.toml")
        git(self.project, "commit", "--quiet", "-m", "Name the team's memory")
        git(self.project, "push", "--quiet", "origin", "main")

    async def join(self):
        self.team = ok(await self.store.join_team(ok(await self.store.team()))).team
        return self

    def run(self, *arguments, sends=False, **options):
        """Run a command in the project, with this person's own home. Only with ``sends`` does a sync follow."""
        sending = contextlib.nullcontext() if sends else mock.patch("memhtml._api.syncing.sync_soon")
        with contextlib.chdir(self.project), sending:
            return cli(*arguments, env=self.env, **options)

    def did(self, *arguments, **options):
        ran = self.run(*arguments, **options)
        assert ran.status == 0, ran.stdout + ran.stderr
        return ran.data


async def claims(store):
    """The claims of a store's active records."""
    head = ok(await store.head())
    return sorted(head.get(path).claim for path in head.paths() if not path.startswith("archive/"))


def everything_in(repository):
    """Every object of a repository, reachable or not, as one text. A tree shows its names."""
    listed = ["git", "-C", repository, "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(listed, capture_output=True, check=True).stdout.decode(errors="replace")


def refuse_pushes(origin):
    hook = origin / "hooks" / "pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    return hook


@contextlib.contextmanager
def offline(origin):
    away = origin.rename(origin.with_name("away"))
    try:
        yield
    finally:
        away.rename(origin)
