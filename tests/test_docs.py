"""The manual's examples run, its links lead somewhere, and its generated pages are current."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from memhtml._api.tools.registry import TOOLS
from tests.examples import examples_of, run_example

TOP = Path(__file__).parent.parent
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/**/*.md"))]
MANUAL = {path: path.read_text() for path in (*PAGES, *TOP.glob("docs/examples/*.py"))}


@pytest.mark.long
@pytest.mark.parametrize(("language", "source"), list(examples_of(MANUAL)))
def test_an_example_runs(language, source, tmp_path):
    run_example(language, source, tmp_path)


def test_every_link_leads_to_a_file_and_a_heading():
    for page in (*PAGES, TOP / "CHANGELOG.md"):
        prose = re.sub(r"^```.*?^```$|`[^`\n]*`", "", page.read_text(), flags=re.M | re.S)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings], (
                    page.name,
                    anchor,
                )


def test_the_generated_pages_are_current():
    for name, text in runpy.run_path(str(TOP / "docs/generate.py"))["pages"]().items():
        assert (TOP / "docs" / name).read_text() == text, "run `nox -s docs`"


@pytest.mark.long
def test_the_site_builds_strictly_and_can_be_searched(tmp_path):
    build = ["mkdocs", "build", "--config-file", TOP / "docs/site/mkdocs.yml", "--site-dir", tmp_path]
    done = subprocess.run([sys.executable, "-m", *build], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    indexed = json.loads((tmp_path / "search/search_index.json").read_text())["docs"]
    assert len({entry["location"].partition("#")[0] for entry in indexed}) == len(
        PAGES
    )  # the changelog for the README
    assert "reference/api/store.html#storeconfirm" in [entry["location"] for entry in indexed]
    # MkDocs reads Markdown by older rules than a git host does, and flattens a list that is indented by two spaces.
    for page in PAGES[1:]:
        built = (tmp_path / page.relative_to(TOP / "docs")).with_suffix(".html").read_text()
        on_a_host = LexborHTMLParser(MarkdownIt("commonmark").enable("table").render(MANUAL[page]))
        for part in ("li", "li li", "li pre", "td", "pre"):
            assert len(LexborHTMLParser(built).css(f"article {part}")) == len(on_a_host.css(part)), (
                page,
                part,
            )


def test_the_page_on_the_tools_gives_the_parameters_of_each():
    rows = dict(re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", MANUAL[TOP / "docs/reference/mcp.md"], re.M))
    for name, tool in TOOLS.items():
        assert set(re.findall(r"`(\w+)`", rows[name])) == tool.schema["properties"].keys(), name
        assert set(re.findall(r"\*\*`(\w+)`", rows[name])) == set(tool.schema.get("required", ())), name


def test_ci_runs_the_readmes_test_command():
    [command] = re.findall(r"^\$ (.*pytest.*)", (TOP / "README.md").read_text(), re.M)
    assert command in (TOP / ".ci/run").read_text()
