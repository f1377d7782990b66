"""A server that was started with `--workspace auto` stays in its project's workspace."""

from memhtml.testing import temporary_store
from tests.mcp.wire import call, connected
from tests.support import git, ok


async def test_two_servers_of_like_names_stay_apart_and_one_follows_a_rename(tmp_path):
    for name in ("my-app", "my_app"):
        git(tmp_path, "init", "-q", name)

    async def write(client, title):
        written = await call(
            client, "memory_write", title=title, memory_type="semantic", body=f"{title} holds."
        )
        return written["path"]

    with temporary_store() as store:
        async with (
            connected(store.root, "--workspace", "auto", cwd=tmp_path / "my-app") as first,
            connected(store.root, "--workspace", "auto", cwd=tmp_path / "my_app") as second,
        ):
            assert await write(first, "One") == "projects/my-app/one.html"
            assert (await call(second, "memory_search", query="holds"))["hits"] == []
            assert (await write(second, "Two")).startswith("projects/my-app-")
            ok(await store.rename_workspace("my-app", "shop"))
            assert await write(first, "Three") == "projects/shop/three.html"
            assert (await call(first, "memory_brief"))["shown"] == 2
