"""What a client of the HTTP server gets, and whom the server turns away."""

import asyncio
import socket
import ssl
import subprocess

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from memhtml import Store
from memhtml._api.tokens import Token, Tokens, new_secret
from memhtml._api.tools.registry import DAILY, TOOLS
from memhtml._mcp.http.listening import Listening, listen
from memhtml._mcp.http.pages import Shelf
from memhtml.effect import Do
from tests.mcp.http.serving import STATELESS_VERSION, Client, new_token, serving
from tests.mcp.wire import call, note
from tests.support import cli, git, ok


@pytest.mark.parametrize("mode", ["legacy", STATELESS_VERSION])
async def test_the_sdks_client_writes_under_its_tokens_name(served, mode):
    headers = {"Authorization": f"Bearer {new_token(served.root, f'agent {mode}')}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False) as http,
        mcp.Client(streamable_http_client(served.url, http_client=http), mode=mode) as client,
    ):
        offered = {tool.name for tool in (await client.list_tools()).tools}
        path = (await call(client, "memory_write", **note(mode)))["path"]
        assert (await call(client, "memory_read", path=path))["meta"]["author"] == f"agent {mode}"
        with pytest.raises(mcp.MCPError, match="no tool"):
            await client.call_tool("journal_list", {})
    on_disk = {"memory_check", "memory_confirm", *(name for name in TOOLS if name.startswith("journal_"))}
    assert offered == TOOLS.keys() - on_disk
    assert cli("log", "--repo", served.root).data["changes"][0]["author"] == f"agent {mode}"
    assert served.url == f"http://127.0.0.1:{served.port}/mcp"


async def test_each_client_has_the_workspace_of_its_url_or_its_token(served):
    free, two = (
        new_token(served.root, "free"),
        new_token(served.root, "two", "--workspace=a", "--workspace=b"),
    )
    places = [
        (free, "?workspace=shop", "projects/shop", {"projects/shop"}),
        (two, "", "projects/a", {"projects/a"}),
        (two, "?workspace=B", "projects/b", {"projects/b"}),
        (two, "", "projects/a", {"projects/a", "projects/b"}),
        (free, "", "areas/inbox", {"projects/shop", "projects/a", "projects/b", "areas/inbox"}),
    ]
    for number, (token, query, folder, searched) in enumerate(places):
        async with Client(served.url + query, token) as client:
            for named in ({}, {"workspace": "auto"}):
                fact = {
                    "title": "Otter",
                    "memory_type": "semantic",
                    "body": f"An otter {number} {len(named)}.",
                }
                assert (await client.call("memory_write", **fact, **named))["path"].startswith(f"{folder}/")
                hits = (await client.call("memory_search", query="otter", limit=50, **named))["hits"]
                assert {hit["path"].rpartition("/")[0] for hit in hits} == searched
                assert f"otter {number}" in (await client.call("memory_brief", **named))["markdown"]
    assert "servers-project" not in git(served.root, "log", "--stat")
    async with Client(f"{served.url}?workspace=shop", two) as client:
        assert (await client.ask()).status == 403


@pytest.mark.parametrize(
    "query",
    ["worksapce=a", "workspace=", "workspace=auto", "workspace=a&workspace=b", "tools=x", "page_size=9"],
)
async def test_a_mistake_in_the_url_is_refused(served, query):
    async with Client(f"{served.url}?{query}", new_token(served.root, query)) as client:
        reply = await client.ask()
    assert reply.status == 400 and "URL" in reply.reason


async def test_a_cursor_works_only_for_its_own_token(served):
    url, body = f"{served.url}?page_size=2000&tools=daily", "It is long. " + "Very long indeed. " * 400
    async with (
        Client(url, new_token(served.root, "one")) as one,
        Client(url, new_token(served.root, "2")) as two,
    ):
        assert await one.tools() - set(DAILY) == {"memory_more"}
        path = (await one.call("memory_write", title="Long", memory_type="semantic", body=body))["path"]
        pages = [await one.call("memory_read", path=path)]
        for _ in range(20):
            await two.call("memory_read", path=path)
        stolen, made_up = [
            await two.attempt("memory_more", {"cursor": cursor}) for cursor in (pages[0]["more_cursor"], "0")
        ]
        assert stolen == made_up and "unknown" in stolen["error"]
        while cursor := pages[-1].get("more_cursor"):
            pages.append(await one.call("memory_more", cursor=cursor))
    assert len(pages) > 3 and "".join(page.get("text", "") for page in pages) == body.strip()


def test_a_full_shelf_drops_the_oldest_pages_of_whoever_holds_most():
    shelf, rest = Shelf(room=1000), {"text": "x" * 89}
    shelf.keep("modest", "first", rest)
    for number in range(50):
        shelf.keep("greedy", str(number), rest)
    assert shelf.kept("modest", "first") == rest
    assert [number for number in range(50) if shelf.kept("greedy", str(number))] == list(range(41, 50))


async def test_a_citation_has_no_fingerprint_until_someone_with_the_code_confirms_it(served, tmp_path):
    async with Client(served.url, new_token(served.root, "citer")) as client:
        fact = {"title": "Limit", "memory_type": "semantic", "body": "The limit in `retry.py` is 3."}
        path = (await client.call("memory_write", **fact, cites=["./retry.py#L1"]))["path"]
        assert (await client.call("memory_read", path=path))["state"] == "unknown"
        for cite in ("../retry.py", "/retry.py", "retry.py:9-2"):
            assert cite in (await client.attempt("memory_write", note(cite) | {"cites": [cite]}))["error"]
    kept = ok(await served.store.read(path))
    assert (kept.cites, kept.evidence) == (("retry.py:1",), ())
    git(tmp_path, "init", "-q")
    (tmp_path / "retry.py").write_text("LIMIT = 3\n")
    beside_the_code = Store(served.root, project=tmp_path)
    ok(await beside_the_code.confirm(path))
    assert [check.state for check in ok(await beside_the_code.check(all=True)).records] == ["holds"]


async def test_every_request_needs_a_token_that_is_live_at_that_moment(served):
    old, times = new_secret(), {"created_at": "2020-01-01T00:00:00Z", "expires_at": "2020-01-02T00:00:00Z"}
    Tokens(served.root).add(Token(name="old", read_only=False, workspaces=(), **times), old)
    good = new_token(served.root, "short-lived")
    for token, why in (
        (None, "Send a token"),
        (good[:-1], "unknown"),
        ("é ../x", "unknown"),
        (old, "expired"),
    ):
        async with Client(served.url, token) as client:
            reply = await client.ask("initialize")
        assert (reply.status, reply.headers["www-authenticate"][:6]) == (
            401,
            "Bearer",
        ) and why in reply.reason
    async with Client(f"{served.url}?token={good}", None) as client:
        assert (await client.ask()).status == 401
    async with Client(served.url, good) as client, Client(served.url, good) as slow:
        late = slow.message("tools/call", {"name": "memory_write", "arguments": note("late")})
        await slow.send(late[:-5])
        assert (await client.ask(headers={"Authorization": f"bearer  {good}"})).status == 200
        assert cli("token", "revoke", "short-lived", "--repo", served.root).status == 0
        assert (await client.ask()).status == (await slow.exchange(late[-5:])).status == 401


async def test_the_host_and_the_origin_must_be_names_of_the_server(served):
    statuses = {
        ("Host", "localhost"): 200,
        ("Host", "memory.example.com"): 200,
        ("Host", "memory.example.com:8443"): 200,
        ("Host", "other.example.com"): 421,
        ("Origin", "https://memory.example.com"): 200,
        ("Origin", "https://memory.example.com.other.example"): 403,
        ("Origin", "null"): 403,
    }
    async with Client(served.url, new_token(served.root, "browser")) as client:
        assert {header: (await client.ask(headers=[header])).status for header in statuses} == statuses
        assert (await client.exchange(client.encoded(b"", method="GET"))).status == 405
        assert (await client.exchange(client.encoded(b"{}", path="/"))).status == 404
        assert (await client.exchange(client.encoded(b"{"))).status == 400
        probe = client.encoded(b"", {"Host": "probe.example", "Authorization": None}, "GET", "/healthz")
        assert (await client.exchange(probe))[::2] == (200, b'{"status":"ok"}')
        served.root.rename(away := served.root.with_name("away"))
        try:
            assert (await client.exchange(probe)).status == 503
        finally:
            away.rename(served.root)


@pytest.fixture
def only_loopback(monkeypatch):
    """The addresses on which the code asks to listen. Each gets a loopback port in its place."""
    asked, create = [], socket.create_server
    monkeypatch.setattr(
        socket, "create_server", lambda address, **_: asked.append(address[0]) or create(("127.0.0.1", 0))
    )
    return asked


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0", "192.0.2.1"])
def test_beyond_this_machine_it_needs_tls_or_a_proxy(served, only_loopback, host):
    refused = cli("serve", "mcp", "--http", "--host", host, "--repo", served.root)
    assert refused.status == 2 and "TLS" in refused.envelope["error"] and not only_loopback
    with (
        Do() as fx,
        listen(fx, Listening(host, behind_proxy=True, allow_host=("m.example:443",))) as listener,
    ):
        assert "m.example" in listener.names and not {"0.0.0.0", "[::]", "0"} & set(listener.names)
    assert len(only_loopback) == 1


def test_options_that_cannot_work_are_refused_by_name(served, tmp_path):
    for flags, named in (
        (["--port", "1"], "needs --http"),
        (["--port", "0"], "needs --http"),
        (["--http", "--workspace", "auto"], "auto"),
        (["--http", "--port", served.port], "in use"),
        (["--http", "--tls-cert", tmp_path / "none.pem"], "No such file"),
        (["--http", "--tls-cert", __file__], "PEM"),
        (["--http", "--tls-key", __file__], "--tls-cert"),
        (["--http", "--allow-host", "https://memory.example.com"], "not a host's name"),
        (["--http", "--repo", tmp_path], str(tmp_path)),
    ):
        assert named in cli("--repo", served.root, "serve", "mcp", *flags).envelope["error"]


async def test_it_serves_a_checkout_over_tls_and_pushes_what_it_is_told(tmp_path):
    ok(await (store := Store(tmp_path / "store")).init())
    git(tmp_path, "init", "-q", "--bare", "--initial-branch=main", "backup.git")
    git(store.root, "remote", "add", "origin", tmp_path / "backup.git")
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    names = "subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), names, "-keyout", key, "-out", cert], check=True, capture_output=True)
    token, trust = new_token(store.root, "ci"), ssl.create_default_context(cafile=cert)
    with serving(store.root, "--tls-cert", cert, "--tls-key", key, "--sync") as server:
        assert server.url.startswith("https://127.0.0.1:")
        async with Client(server.url, token, ssl=trust) as client:
            written = await client.call("memory_write", **note(1))
    for _ in range(600):
        if written["commit_sha"] in git(tmp_path / "backup.git", "rev-list", "--all"):
            break
        await asyncio.sleep(0.05)
    assert written["commit_sha"] in git(tmp_path / "backup.git", "rev-list", "--all")
