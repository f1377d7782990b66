import pytest
from playwright.sync_api import sync_playwright

from tests.web.sites import CHROMIUM, Site, Tab

# These save about a fifth of the browser's CPU time.
_FRUGAL = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-site-isolation-trials",
    "--disable-features=RenderDocument,ProactivelySwapBrowsingInstance,SpareRendererForSitePerProcess,"
    "InitialWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIReloadButton",
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_FRUGAL)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One store and server for a module. Each test keeps to a workspace of its own."""
    with Site.started(tmp_path_factory.mktemp("web") / "store") as started:
        yield started


@pytest.fixture(scope="module")
def shared_tab(browser, site):
    return Tab(browser, site)


@pytest.fixture
def tab(shared_tab):
    yield shared_tab
    shared_tab.assert_untroubled()
