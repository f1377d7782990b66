"""Run the server scenarios of MCP's conformance suite: ``python -m tests.mcp.http.conformance PROGRAM``.

The suite sends no token, and calls tools by fixed names. So it talks to a relay on a loopback port, which adds the
token, puts two of our tools in place of two of those names, and passes on all else, ``Host`` and ``Origin`` too.
"""

import fnmatch
import http.client
import json
import re
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.mcp.http.serving import new_token, serving
from tests.support import cli

APPLY = (
    "server-initialize",
    "ping",
    "tools-list",
    "tools-call-simple-text",
    "tools-call-error",
    "dns-rebinding-protection",
)
DO_NOT_APPLY = {
    "the server does not declare that capability": ("resources-*", "prompts-*", "completion-*", "logging-*"),
    "every result is text": tuple(
        f"tools-call-{kind}" for kind in ("image", "audio", "embedded-resource", "mixed-content")
    ),
    "no tool sends anything while it runs": (
        *(f"tools-call-{kind}" for kind in ("with-logging", "with-progress", "sampling", "elicitation")),
        "elicitation-*",
    ),
    "the server keeps no session and opens no stream": ("server-sse-*",),
    "it needs a tool with the suite's own schema": ("json-schema-2020-12",),
}
# memory_read fails without its argument.
OUR_TOOLS = {b'"test_simple_text"': b'"memory_status"', b'"test_error_handling"': b'"memory_read"'}


def relay_to(port, token):
    class Relay(BaseHTTPRequestHandler):
        def pass_on(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            for theirs, ours in OUR_TOOLS.items():
                body = body.replace(theirs, ours)
            headers = {
                name: value for name, value in self.headers.items() if name.lower() != "content-length"
            }
            server = http.client.HTTPConnection("127.0.0.1", port)
            server.request(self.command, self.path, body, headers | {"Authorization": f"Bearer {token}"})
            answer = server.getresponse()
            self.send_response_only(answer.status)
            for header in answer.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer.read())
            server.close()

        do_GET = do_POST = do_DELETE = pass_on

    return ThreadingHTTPServer(("127.0.0.1", 0), Relay)


def why_not(scenario):
    for reason, patterns in DO_NOT_APPLY.items():
        if any(fnmatch.fnmatch(scenario, pattern) for pattern in patterns):
            return reason
    raise AssertionError(f"the suite has a new scenario, {scenario}; say whether it applies")


def main(program, folder):
    listed = subprocess.run([program, "list", "--server"], capture_output=True, text=True, check=True).stdout
    scenarios = re.findall(r"(?m)^ *- (\S+)", listed)
    assert set(scenarios) >= set(APPLY), listed
    root = folder / "store"
    assert cli("init", "--bare", "--repo", root).status == 0
    with serving(root) as server, relay_to(server.port, new_token(root, "suite")) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{relay.server_port}/mcp"
        for scenario in scenarios:
            if scenario not in APPLY:
                print(f"{scenario}: does not apply, since {why_not(scenario)}")
                continue
            line = [program, "server", "--url", url, "--scenario", scenario, "-o", folder / scenario]
            ran = subprocess.run(line, capture_output=True, text=True, timeout=120)
            [results] = (folder / scenario).rglob("checks.json")
            statuses = [check["status"] for check in json.loads(results.read_text())]
            assert set(statuses) == {"SUCCESS"} and not ran.returncode, ran.stdout
            print(f"{scenario}: passed, with {len(statuses)} of {len(statuses)} checks")
        relay.shutdown()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
