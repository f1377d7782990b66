import json

import pytest

from memhtml.session import (
    DEFAULT_WRITE_BAR,
    WriteBarPolicy,
    load_write_bar,
)
from tests.support import failed, ok


async def test_a_store_without_a_config_has_no_bar(tmp_path):
    assert ok(await load_write_bar(tmp_path)) == DEFAULT_WRITE_BAR == WriteBarPolicy()


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
async def test_the_config_sets_the_bar(tmp_path, encoding, newline):
    bar = {"refusedTypes": ["task", {"type": "episodic", "reason": "no diaries"}], "requireAnchor": True}
    config = {"writeBar": bar, "v1Doors": "closed", "curator": {"placementQuota": 3}}
    (tmp_path / "memhtml.config.json").write_text(json.dumps(config, indent=2), encoding, newline=newline)
    policy = ok(await load_write_bar(tmp_path))
    assert policy.require_anchor
    assert list(policy.refused_types) == ["task", "episodic"]
    assert policy.refused_types["episodic"] == "no diaries"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("{", "JSON"),
        ("[]", "top level"),
        ('{"writebar": {}}', "writebar"),
        ('{"writeBar": {"requireAnchor": "yes"}}', "requireAnchor"),
        ('{"writeBar": {"refusedTypes": ["poem"]}}', "poem"),
        ('{"writeBar": {"refusedTypes": [{"type": []}]}}', "refusedTypes[0]"),
        ('{"writeBar": {"refusedTypes": [{"type": "task"}]}}', "reason"),
        ('{"writeBar": {"refusedTypes": ["task", "task"]}}', "twice"),
        ('{"v1Doors": "ajar"}', "v1Doors"),
        ('{"curator": {"placementQuota": 201}}', "placementQuota"),
    ],
)
async def test_a_bad_config_names_its_fault(tmp_path, text, named):
    (tmp_path / "memhtml.config.json").write_text(text)
    failure = failed(await load_write_bar(tmp_path))
    assert failure.code == "ERR_STORE_CONFIG"
    assert named in str(failure)


async def test_a_refused_type_may_be_in_any_letter_case(tmp_path):
    listed = '["EPISODIC", {"type": "Task", "reason": "Use the tracker."}]'
    (tmp_path / "memhtml.config.json").write_text(f'{{"writeBar": {{"refusedTypes": {listed}}}}}')
    assert list(ok(await load_write_bar(tmp_path)).refused_types) == ["episodic", "task"]
    (tmp_path / "memhtml.config.json").write_text('{"writeBar": {"refusedTypes": ["task", "TASK"]}}')
    assert "task is listed twice" in str(failed(await load_write_bar(tmp_path)))
