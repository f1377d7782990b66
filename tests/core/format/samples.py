"""Records to test with."""

import json
from pathlib import Path

VECTORS = Path(__file__).parents[2] / "vectors"

CLAIM = "<p><mark>Order clay.</mark></p>"
RUNBOOK = "Deploy in order:\n\n1. build\n2. migrate\n   - then check\n\n```sh\nmake   deploy\n```"
METAS = (
    '<meta name="memhtml-type" content="semantic">\n'
    '<meta name="memhtml-status" content="active">\n'
    '<meta name="memhtml-created" content="2031-03-01T09:00:00Z">\n'
    '<meta name="memhtml-updated" content="2031-03-01T09:00:00Z">\n'
)


def page(article=CLAIM, *, head="", metas=METAS, title="Clay"):
    return (
        f'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<title>{title}</title>\n'
        f"{metas}{head}</head>\n<body>\n<article>\n{article}\n</article>\n</body>\n</html>\n"
    )


def meta(name, value):
    return f'<meta name="memhtml-{name}" content="{value}">\n'


def link(token, href):
    return f'<link rel="memhtml-{token}" href="{href}">\n'


def vectors(name):
    return [json.loads(line) for line in (VECTORS / name).read_text().splitlines()]
