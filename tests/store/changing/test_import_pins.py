"""The rules of an instructions file start pinned, unless the clients read that file themselves."""

import pytest

from memhtml.testing import temporary_store
from tests.support import cli, ok

FILES = {
    "CLAUDE.md": "- Never edit gen.\n\n@docs/style.md\n",
    "docs/style.md": "- Indent with tabs.\n",
    "AGENTS.md": "- Always run nox.\n",
    ".claude/rules/api.md": "---\npaths: src/api/**\n---\n- Validate every input.\n",
    "notes.md": "The office is in Porto.\n",
}


@pytest.fixture
def store():
    with temporary_store() as made:
        yield made


@pytest.fixture
def project(tmp_path):
    for name, text in FILES.items():
        (tmp_path / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "shop" / name).write_text(text)
    return tmp_path / "shop"


async def pinned(store):
    records = ok(await store.head()).records()
    return {
        record.claim.split()[0]: record.path for record in records if record.pinned and not record.archived
    }


@pytest.mark.parametrize(
    ("clients", "expected"),
    [
        ((), {"Never", "Indent", "Always"}),
        (["claude"], {"Always"}),
        (["codex"], {"Never", "Indent"}),
        (["claude", "codex"], {"Never", "Indent", "Always"}),
    ],
)
async def test_a_rule_is_pinned_if_some_client_would_not_see_it(store, project, clients, expected):
    assert ok(await store.import_files(project, workspace="shop", clients=clients)).imported == 5
    assert (await pinned(store)).keys() == expected


async def test_a_later_import_leaves_pins_as_they_are(store, project):
    (project / "AGENTS.md").write_text("- Always run nox before you push.\n- Keep commits small and green.\n")
    ok(await store.import_files(project / "AGENTS.md"))
    ok(await store.update((await pinned(store))["Keep"], pinned=None))
    (project / "AGENTS.md").write_text("- Always run tox before you push.\n- Keep commits tiny and green.\n")
    assert ok(await store.import_files(project / "AGENTS.md", clients=["codex"])).corrected == 2
    assert (await pinned(store)).keys() == {"Always"}


async def test_the_command_asks_which_clients_are_set_up(store, project, tmp_path):
    home = {"HOME": str(tmp_path), "CLAUDE_CONFIG_DIR": str(tmp_path)}
    assert cli("setup", "claude", "--repo", store.root, env=home).status == 0
    assert cli("import", project, "--repo", store.root, env=home).status == 0
    assert (await pinned(store)).keys() == {"Always"}
