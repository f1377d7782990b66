"""Two people's trial: ``python -m tests.real_clients.team CLIENT CLIENT``, in the namespaces that `__main__` makes.

Each has a home, a client and a checkout. Once they have joined, nothing is run but the clients.
"""

import os
import shutil
import sys
import time
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

from tests.real_clients.trial import Trial, cut_off, memhtml, run


class Member:
    def __init__(self, person, client, origin):
        self.person, self.home = person, origin.with_name(person) / "home"
        shutil.copytree(Path.home(), self.home)
        self.project, self.env = self.home.with_name("shop"), {"HOME": str(self.home)}
        run("git", "clone", origin, self.project)
        with self.at_work():
            run("git", "config", "--global", "user.name", person)
            run("git", "config", "--global", "user.email", f"{person.lower()}@example.com")
            self.trial = Trial(client)
            self.trial.driver.configure()
            memhtml("setup", client)
            self.trial.driver.trust()

    @contextmanager
    def at_work(self):
        with mock.patch.dict(os.environ, self.env), chdir(self.project):
            yield
            self.env = dict(os.environ)

    def tells(self, other, origin, fact):
        secret = f"{self.person} likes short answers."
        with self.at_work():
            self.trial.session(
                self.trial.call("memory_write", title="Style", memory_type="user_preference", body=secret),
                self.trial.call("memory_write", title="Gate", memory_type="semantic", body=fact),
            )
        deadline = time.monotonic() + 30
        while not run("git", "-C", origin, "grep", "-F", fact, "memhtml"):
            assert time.monotonic() < deadline, "the fact is not on the remote"
            time.sleep(0.2)
        with other.at_work():
            first, *_ = other.trial.session()
        assert fact in first, "the other's brief lacks the fact"
        [line, *_] = (line for line in first.split("\\n") if fact in line)
        assert self.person in line, "the brief does not say who wrote it"
        assert secret not in first + run("git", "-C", origin, "log", "--all", "--patch")
        print(f"  from {self.trial.name} to {other.trial.name}, in another home", flush=True)


def main(first, second):
    cut_off()
    origin = Path.home().with_name("shop.git")
    run("git", "init", "--bare", origin)
    ana = Member("Ana", first, origin)
    with ana.at_work():
        memhtml("team", "init", "--yes")
        run("git", "add", ".memhtml.toml")
        run("git", "commit", "-m", "Name the team's memory")
        run("git", "push", "origin", "main")
    ben = Member("Benedikt", second, origin)
    with ben.at_work():
        memhtml("team", "join", "--yes")
    print("A team", flush=True)
    ana.tells(ben, origin, "The north gate listens on port 8001.")
    ben.tells(ana, origin, "Invoices are rounded half to even.")


if __name__ == "__main__":
    main(*sys.argv[1:])
