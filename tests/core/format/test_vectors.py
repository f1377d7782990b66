"""The answers of the TypeScript tool."""

from datetime import datetime

import attrs
import pytest

from memhtml.record import Draft, content_hash, frame_key, parse_record, render_record, slugify
from tests.core.format.samples import VECTORS, vectors
from tests.support import failed, git, ok

RECORDS = vectors("records.jsonl")


@pytest.mark.parametrize("case", [case for case in RECORDS if case["valid"]], ids=lambda case: case["name"])
def test_a_valid_record_has_the_tools_fields(case):
    record = ok(parse_record(case["html"]))
    assert case == {
        "name": case["name"],
        "valid": True,
        "html": record.html,
        "contentHash": record.content_hash,
        "gist": record.claim,
        "title": record.title,
        "type": record.memory_type,
        "entities": list(record.entities),
        "links": [attrs.asdict(edge) for edge in record.links],
        "eventAt": record.event_at,
    }
    assert content_hash(case["html"]) == record.content_hash
    assert ok(parse_record(case["html"].encode())) == record
    with_bom = "\ufeff" + case["html"]
    assert ok(parse_record(with_bom.encode())) == attrs.evolve(record, html=with_bom)


@pytest.mark.parametrize("case", [c for c in RECORDS if not c["valid"]], ids=lambda case: case["name"])
def test_what_the_tool_refuses_is_refused(case):
    assert failed(parse_record(case["html"])).reasons


@pytest.mark.parametrize("case", vectors("frame-keys.jsonl"))
def test_frame_keys_are_the_tools(case):
    assert frame_key(case["claim"]) == case["frameKey"]


@pytest.mark.parametrize("case", vectors("slugs.jsonl"))
def test_slugs_are_the_tools(case):
    assert slugify(case["title"]) == case["slug"]


def test_a_store_that_the_tool_wrote_is_read_and_its_articles_are_written_alike(tmp_path):
    git(tmp_path, "clone", "-q", "-b", "main", VECTORS / "store-0.15.1.bundle", ".")
    records = [ok(parse_record(file.read_bytes())) for file in tmp_path.glob("*/**/*.html")]
    assert len(records) == 25
    assert sum(len(record.links) for record in records) == 6
    for record in records:
        assert record.content_hash == record.stated_hash
        article = record.html.partition("<article>")[2]
        draft = Draft(title=record.title, article_html=article.partition("</article>")[0])
        assert ok(render_record(draft, at=datetime.fromisoformat(record.created_at))).html.endswith(article)
