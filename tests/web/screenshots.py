"""Picture every page, on a store of made-up notes: ``python -m tests.web.screenshots FOLDER``.

Each page is taken in light, in dark and at a phone's width. ``readme.png`` is the one for ``docs/agents/web.png``.
"""

import contextlib
import os
import random
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

from playwright.sync_api import sync_playwright

from memhtml import Store
from memhtml.effect import run
from memhtml.record import Draft
from memhtml.store import acting_as
from memhtml.testing import Clock
from tests.support import ok
from tests.web.serving import serving
from tests.web.sites import CHROMIUM

RETRIES = """The billing worker retries a failed webhook {} times, with exponential backoff.

After the last try the event goes to the `billing-dead` queue. To replay it:

```sh
bin/replay --queue billing-dead --since 1h
```"""
NOTES = [
    ("Webhook retries", "semantic", "billing", "webhooks queues", RETRIES.format(3)),
    ("March outage lost 212 invoices", "episodic", "billing", "incident", "A deploy outlasted every retry."),
    ("Handlers must be idempotent", "procedural", "billing", "webhooks", "Key each handler on `event.id`."),
    ("Dead-letter alerts go to on-call", "semantic", "billing", "queues", "Ten dead events page on-call."),
    ("Use uv, not pip", "user_preference", None, "python", "Install Python packages with `uv sync`."),
    (
        "Flaky checkout test",
        "error_pattern",
        "storefront",
        "tests",
        "`test_checkout` fails near midnight UTC.",
    ),
    ("Staging database", "semantic", "storefront", "postgres", "The port of the staging database is 5432."),
    (
        "Staging uses PgBouncer",
        "semantic",
        "storefront",
        "postgres",
        "The port of the staging database is 6432.",
    ),
    ("Deploy days", "procedural", "platform", "deploys", "Deploys go out on Tuesday and Thursday mornings."),
    (
        "Replay the March events",
        "task",
        "billing",
        "incident",
        "Replay the dead events, and check the totals.",
    ),
    ("Freeze time in tests", "task", "storefront", "tests", "Pin the clock in the checkout tests."),
    ("Upgrade to Postgres 17", "task", "platform", "postgres", "This waits for the new `pgvector` image."),
]


@contextlib.contextmanager
def by(agent, days_ago):
    at = datetime.now(UTC) - timedelta(days=days_ago, minutes=97 * days_ago % 300)
    with Clock(at), acting_as(agent), mock.patch.dict(os.environ, GIT_COMMITTER_DATE=at.isoformat()):
        yield


async def fill(store):
    """Write the notes over a month, and give the result of the one correction."""
    rng, paths, agents = random.Random(4), [], ("claude-code", "claude-code", "codex", "gemini-cli")
    with by("cli", 29):
        ok(await store.init())
    for number, (title, kind, workspace, tags, body) in enumerate(NOTES):
        draft = Draft(title=title, memory_type=kind, workspace=workspace, tags=tags.split(), body=body)
        with by(rng.choice(agents), 28 - number * 2):
            paths.append(ok(await store.write(draft)).path)
        for importance in range(rng.randrange(4) if number else 0):
            with by(rng.choice(agents), 28 - number * 2 - importance // 2):
                ok(await store.update(paths[-1], importance=importance + 5))
    with by("codex", 3):
        ok(await store.link(paths[1], "leads_to", paths[0]))
        ok(await store.link(paths[0], "relates_to", paths[2]))
        ok(await store.link(paths[3], "part_of", paths[0]))
        ok(await store.update(paths[9], task_status="doing", due_at=f"{datetime.now(UTC):%Y}-01-01"))
        ok(await store.update(paths[11], task_status="blocked"))
    with by("claude-code", 1):
        draft = Draft(title="Webhooks are retried 8 times", body=RETRIES.format(8))
        return ok(await store.correct(paths[0], draft, reason="Raised after the March outage"))


def take(folder, root):
    corrected = run(fill(Store(root)))
    pages = {
        "records": "/",
        "search": "/?q=webhook+retries",
        "nothing": "/?q=zebra",
        "missing": "/record?path=areas/none.html",
        "undo": "/undo?commit=HEAD",
        "change": "/change?commit=HEAD",
        "settle": "/settle?newer=projects/storefront/staging-uses-pgbouncer.html"
        "&older=projects/storefront/staging-database.html",
        "restore": f"/restore?path={corrected.archived_path}",
        "archived": f"/record?path={corrected.archived_path}",
        **{name: f"/{name}" for name in ("browse", "activity", "conflicts", "tasks", "sync")},
        **{name: f"/{name}?path={corrected.path}" for name in ("record", "correct", "update", "archive")},
    }
    looks = {"light": ("light", 1100), "dark": ("dark", 1100), "phone": ("light", 375)}
    with serving(root) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        for look, (scheme, width) in looks.items():
            page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 700})
            for name, address in pages.items():
                page.goto(url.removesuffix("/") + address)
                page.wait_for_selector("[aria-busy=true]", state="detached")
                page.screenshot(path=folder / f"{name}-{look}.png", full_page=True)
                if (name, look) == ("record", "light"):
                    page.screenshot(
                        path=folder / "readme.png", clip={"x": 0, "y": 0, "width": width, "height": 652}
                    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, MEMHTML_DEVICE="laptop"):
        take(Path(sys.argv[1]), Path(scratch, "memhtml"))
