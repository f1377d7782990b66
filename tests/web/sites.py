"""A served store, and a browser's tab that notes whatever a page should never do."""

import contextlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

from memhtml import Store
from memhtml.effect import run
from memhtml.record import Draft
from memhtml.store import acting_as
from tests.support import failed, ok
from tests.web.serving import serving

CHROMIUM = shutil.which("chromium")


class Site:
    def __init__(self, store, url):
        self.store, self.url = store, url
        self.origin, self.key = url.removesuffix("/").rsplit("/", 1)

    @classmethod
    @contextlib.contextmanager
    def started(cls, root, **options):
        store = Store(root)
        cls.do(store.init())
        with serving(root, **options) as url:
            yield cls(store, url)

    @classmethod
    def do(cls, operation, agent="agent"):
        return ok(cls._run(operation, agent))

    @classmethod
    def attempt(cls, operation):
        """The failure of an operation."""
        return failed(cls._run(operation, "agent"))

    @staticmethod
    def _run(operation, agent):
        """Run an operation as an agent, in another thread, since Playwright's loop has this one."""

        def work():
            with acting_as(agent):
                return run(operation)

        with ThreadPoolExecutor(1) as pool:
            return pool.submit(work).result()

    def write(self, workspace, title, body, agent="agent", **fields):
        draft = Draft(title=title, body=body, workspace=workspace, literal=True, **fields)
        return self.do(self.store.write(draft), agent).path

    def active(self, workspace):
        return self.do(self.store.list(workspace=workspace)).records

    def tip(self):
        return self.do(self.store.tip())


class Tab:
    """``troubles`` are dialogs, script errors, breaches of the page's policy and requests to anywhere else."""

    def __init__(self, browser, site, **options):
        self.site, self.troubles = site, []
        self.page = page = browser.new_page(**options)
        page.set_default_timeout(20_000)
        page.on("dialog", lambda it: (self.troubles.append(it.message), it.dismiss()))
        page.on("pageerror", lambda it: self.troubles.append(it))
        page.on("console", lambda it: "Content Security Policy" in it.text and self.troubles.append(it.text))
        page.on("request", lambda it: it.url.startswith(f"{site.origin}/") or self.troubles.append(it.url))
        page.goto(site.url)

    def assert_untroubled(self):
        troubles, self.troubles[:] = self.troubles[:], []
        assert troubles == []

    def open(self, route, **query):
        status = self.page.goto(f"{self.site.origin}/{self.site.key}{route}?{urlencode(query)}").status
        self._wait_for_parts()
        return status

    def press(self, name, within="main"):
        """Press the first button or link with this text, and wait for the next page."""
        with self.leaving():
            self.page.locator(within).locator("a, button").filter(has_text=name).first.click()

    @contextlib.contextmanager
    def leaving(self):
        """After the block, wait for the next page.

        ``expect_navigation`` would end too soon, since it counts a page's noting its scroll position at a click.
        """
        with self.page.expect_event("load"):
            yield
        self._wait_for_parts()

    def _wait_for_parts(self):
        self.page.wait_for_selector("[aria-busy=true]", state="detached")

    def fill(self, **fields):
        for name, value in fields.items():
            self.page.fill(f"main [name={name}]", value)

    def typed(self, *names):
        return {name: self.page.input_value(f"main [name={name}]") for name in names}

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.page.locator(selector).all_text_contents()]

    def text(self, selector):
        [only] = self.texts(selector)
        return only
