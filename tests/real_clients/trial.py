"""One client's trial: ``python -m tests.real_clients.trial CLIENT RUNS``, in the namespaces that `__main__` makes.

A client exits with 0 when a tool is refused or missing, so only the model's requests and the store are believed.
"""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.mcp.http.serving import serving
from tests.real_clients.drivers import DRIVERS
from tests.real_clients.model import Call, Model


def run(*command):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300)
    return done.stdout


def memhtml(*arguments):
    envelope = json.loads(run("memhtml", *arguments))
    assert "error" not in envelope, envelope
    return envelope["data"]


class Trial:
    def __init__(self, name):
        self.name, self.model = name, Model()
        self.driver = DRIVERS[name](self.model.url)
        self.store, self.remote = Path.home() / "memhtml", Path.home().parent / "remote.git"
        self.known = "Never edit the files under gen."

    def set_up(self):
        run("git", "init")
        run("git", "init", "--bare", self.remote)
        self.driver.configure()
        assert memhtml("setup", "--sync")["clients"] == [self.name]
        run("git", "-C", self.store, "remote", "add", "origin", self.remote)
        memhtml(
            "write", "--title", "Gen", "--type", "procedural", "--workspace", "auto", "--claim", self.known
        )
        assert len(memhtml("doctor")["unusedRegistrations"]) == 2
        self.driver.trust()

    def session(self, *calls):
        """The JSON of each request that the model gets while it makes these calls."""
        self.model.follow(*calls)
        with Path.home().with_name("client.log").open("w") as log:
            command = [self.name, *self.driver.arguments]
            subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=300)
        requests = [json.dumps(request) for request in self.model.requests]
        Path.home().with_name("requests.jsonl").write_text("\n".join(requests))
        assert len(requests) > len(calls), f"the model got {len(requests)} requests"
        return requests

    def call(self, tool, **arguments):
        return Call(self.driver.tool_prefix + tool, arguments)

    def remembers(self, number):
        """The brief arrives; a write, a search and a correction work; and the correction reaches the remote."""
        title, path = f"Gate {number}", f"projects/shop/gate-{number}.html"
        wrong, right = (f"The port of gate {number} is {port + number}." for port in (8000, 9000))
        first, written, searched, *_ = self.session(
            self.call("memory_write", title=title, memory_type="semantic", body=wrong),
            self.call("memory_search", query=f"gate {number}"),
            self.call("memory_correct", target_path=path, title=title, body=right, reason="It moved."),
        )
        assert self.known in first, "the first request lacks the brief"
        declared = json.dumps(self.model.requests[0]["tools"])
        assert "Replace a wrong or outdated fact" in declared, "the first request lacks the tools"
        assert "memory_write_batch" not in declared
        assert searched.count(wrong) > written.count(wrong), "the search did not find the fact"
        gists = [file["gist"] for file in memhtml("list")["files"]]
        assert right in gists and wrong not in gists, gists
        deadline = time.monotonic() + 30
        while not run("git", "-C", self.remote, "grep", "-F", right, "main"):
            assert time.monotonic() < deadline, "the last write is not on the remote"
            time.sleep(0.2)
        self.known = right

    def briefs_a_subagent(self):
        task = {"description": "Look", "prompt": "Look around the shop.", "subagent_type": "general-purpose"}
        requests = self.session(Call("Agent", task))
        assert any(self.known in request for request in requests if '"hello"' not in request)

    def starts_without_its_store(self):
        (self.store / ".git/config").write_text("[")
        _, answered = self.session(self.call("memory_search", query="gate"))
        assert "ERR_" in answered

    def uses_a_server_at_a_url(self):
        """The token comes from the variable that setup named, and the client still starts when the server is down."""
        root = self.store.with_name("served")
        memhtml("init", "--bare", "--repo", root)
        os.environ["MEMHTML_TOKEN"] = memhtml("token", "create", "far", "--repo", root)["token"]
        with serving(root) as server:
            memhtml("setup", "--url", f"{server.url}?workspace=shop")
            fix = {"target_path": "projects/shop/far.html", "title": "Far", "reason": "It moved."}
            self.session(
                self.call("memory_write", title="Far", memory_type="semantic", body="It is far."),
                self.call("memory_correct", body="It is near.", **fix),
            )
        assert [change["author"] for change in memhtml("log", "--repo", root)["changes"]] == ["far", "far"]
        self.session()
        memhtml("setup", "--sync")

    def refuses_a_correction_with_ask(self):
        """This shows that the runs above owe their success to what setup allowed."""
        memhtml("setup", "--sync", "--ask")
        path = "projects/shop/gen.html"
        self.session(
            self.call("memory_correct", target_path=path, title="Gen", body="Edit gen.", reason="No.")
        )
        assert "Edit gen." not in [file["gist"] for file in memhtml("list")["files"]]


def cut_off():
    assert os.getpid() == 1 and [name for _, name in socket.if_nameindex()] == ["lo"], "it is not cut off"
    run("ip", "link", "set", "lo", "up")


def main(name, runs):
    cut_off()
    os.chdir(Path.home().with_name("shop"))
    trial = Trial(name)
    trial.set_up()
    print(run(name, "--version").strip(), flush=True)
    for number in range(1, int(runs) + 1):
        trial.remembers(number)
        print(f"  run {number}: brief, write, search, correct and push", flush=True)
    assert memhtml("doctor")["unusedRegistrations"] == []
    more = {
        "claude": (trial.briefs_a_subagent, trial.refuses_a_correction_with_ask),
        "codex": (trial.refuses_a_correction_with_ask, trial.starts_without_its_store),
        "gemini": (trial.refuses_a_correction_with_ask,),
        "opencode": (),  # it asks for no tool unless it is told to
    }
    for check in (trial.uses_a_server_at_a_url, *more[name]):
        check()
        print(f"  {check.__name__.replace('_', ' ')}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
