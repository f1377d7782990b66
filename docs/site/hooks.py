"""Fits the manual to a site. Its pages are written to be read in the repository, and link to files outside docs/."""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File

TOP = Path(__file__).parents[2]
_LINK = re.compile(r"\[([^\]]*)\]\((\.\./[^)#]*)(#[^)]*)?\)")


def on_files(files, config):
    changelog = (TOP / "CHANGELOG.md").read_text().replace("](docs/", "](")
    files.append(File.generated(config, "changelog.md", content=changelog))
    return files


def on_page_markdown(markdown, page, config, files):
    """A link to the changelog leads to its page. One to any other file of the repository becomes that file's name."""
    folder = posixpath.dirname(page.file.src_uri)

    def fitted(link):
        target = posixpath.normpath(posixpath.join("docs", folder, link[2]))
        if target == "CHANGELOG.md":
            return f"[{link[1]}]({posixpath.relpath('changelog.md', folder or '.')}{link[3] or ''})"
        return link[0] if target.startswith("docs/") else f"{link[1]} (`{target}`)"

    return _LINK.sub(fitted, markdown)
