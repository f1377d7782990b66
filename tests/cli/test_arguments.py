import json

import click
import pytest

from tests.support import cli, git
from tests.surface import commands

FACT = ("--title", "Retry limit", "--claim", "The retry limit is 3.")


def test_every_choice_of_every_command_matches_in_any_letter_case():
    params = [it for command in commands().values() for it in command.params]
    choices = [it for it in params if isinstance(it.type, click.Choice)]
    assert len(choices) > 10
    for param in choices:
        for choice in param.type.choices:
            assert param.type.convert(choice.upper(), param, None) == choice


def test_a_type_matches_in_any_letter_case(root, tmp_path):
    path = cli("write", "--type", "Semantic", *FACT).data["path"]
    assert [hit["path"] for hit in cli("search", "retry", "--type", "Semantic").data["hits"]] == [path]
    journal = ("journal", "--dir", tmp_path / "journal")
    put = cli(*journal, "put", "next", "--type", "Plan", "--ref", "command: make", "--body", "Parse lazily.")
    assert put.data["type"] == "plan"
    promoted = cli(*journal, "promote", "next", "--type", "Verdict").data["path"]
    assert cli("read", promoted).data["metas"]["memoryType"] == "verdict"


def test_a_relation_in_a_session_is_read_as_link_reads_it(root):
    one = cli("write", "--type", "semantic", *FACT).data["path"]
    two = cli("write", "--type", "semantic", "--title", "Outage", "--claim", "Billing was down.").data["path"]
    op = json.dumps({"op": "link", "path": one, "rel": "Caused-By", "href": f"/{two}"})
    assert cli("session", "put", stdin=op, env={"MEMHTML_SESSION": "s"}).status == 0
    assert cli("session", "commit", "--id", "s", "-m", "link").status == 0
    assert cli("read", one).data["links"] == [{"rel": "caused_by", "href": f"/{two}"}]


@pytest.mark.parametrize(
    "line",
    [
        "list --status todo --status done",
        "search x --entity a:b --entity a:c",
        "write --type semantic --title T --claim One. --claim Two.",
        "journal put a --body one --body two",
    ],
)
def test_an_option_that_takes_one_value_refuses_two(root, line):
    ran = cli(*line.split())
    assert ran.status == 2 and "takes one value" in ran.envelope["error"]


def test_a_later_type_file_or_message_overrides_an_earlier_one(root, tmp_path):
    path = cli("write", "--type", "task", "--type", "semantic", *FACT).data["path"]
    assert cli("read", path).data["metas"]["memoryType"] == "semantic"
    ops = tmp_path / "ops.jsonl"
    ops.write_text(json.dumps({"op": "write", "title": "Port", "type": "semantic", "body": "It is 8443."}))
    assert cli("apply", "--file", tmp_path / "absent", "--file", ops).status == 0
    op = json.dumps({"op": "archive", "path": path})
    assert cli("session", "put", stdin=op, env={"MEMHTML_SESSION": "s"}).status == 0
    assert cli("session", "commit", "--id", "s", "-m", "earlier", "-m", "later").status == 0
    assert git(root, "log", "-1", "--format=%s").strip().endswith("later")


def test_the_same_value_twice_is_accepted(root):
    assert cli("list", "--entity", "a:b", "--entity", "a:b").status == 0


def test_an_empty_repo_is_not_the_default_store(root):
    ran = cli("write", "--repo", "", "--type", "semantic", *FACT)
    assert (ran.status, ran.envelope["code"]) == (2, "ERR_INVALID_FLAG")
    assert cli("list").data["files"] == []


def test_a_line_with_both_prose_and_markup_is_refused(root):
    op = {"op": "write", "title": "T", "type": "semantic", "body": "One."}
    ran = cli("apply", stdin=json.dumps(op | {"article_html": "<p><mark>Two.</mark></p>"}))
    assert ran.status == 2 and ran.envelope["error"].startswith("line 1: 'T' has both body and article_html")
