"""What people see and type: times are in their own zone, and a record's text stays on its own line."""

import json
import os
import re
import time
from datetime import UTC, datetime
from unittest import mock

import pytest

from memhtml._core.format.times import is_overdue, local_time, typed_time, with_local_times
from tests.support import cli

# As rules, which need no zone database.
PACIFIC, TOKYO = "PST8PDT,M3.2.0,M11.1.0", "JST-9"


@pytest.fixture
def zone():
    def enter(name):
        os.environ["TZ"] = name
        time.tzset()

    with mock.patch.dict(os.environ):
        yield enter
    time.tzset()


def shown(*arguments):
    ran = cli(*arguments, terminal=True, env={"COLUMNS": "400"})
    return re.sub(r"\x1b\[[\d;]*m", "", ran.stdout + ran.stderr)


def write(title, *flags, kind="task"):
    return cli("write", "--title", title, "--type", kind, "--claim", f"{title}.", *flags).data["path"]


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("2027-03-01T09:00", "2027-03-01T17:00:00Z"),
        ("2027-07-01 09:00", "2027-07-01T16:00:00Z"),
        ("2027-03-01", "2027-03-01T08:00:00Z"),
        ("20270301T0900", "2027-03-01T17:00:00Z"),
        ("2027-03-01T09:00Z", "2027-03-01T09:00Z"),
        ("2027-03-01T09:00+02", "2027-03-01T09:00+02"),
        ("9999-12-31T23:00", "9999-12-31T23:00:00Z"),
        ("soon", "soon"),
    ],
)
def test_a_typed_time_is_local_unless_it_has_a_zone(zone, typed, stored):
    zone(PACIFIC)
    assert typed_time(typed) == stored


def test_a_day_ends_and_a_message_is_dated_in_the_local_zone(zone):
    now = datetime(2027, 3, 2, 4, tzinfo=UTC)
    zone(PACIFIC)
    assert not is_overdue("2027-03-01", now) and is_overdue("2027-03-02T03:59:59Z", now)
    assert with_local_times("since 2027-03-02 04:00:00 UTC") == "since 2027-03-01 20:00 -08:00"
    zone("UTC0")
    assert is_overdue("2027-03-01", now) and local_time(now) == "2027-03-02 04:00Z"


def test_flags_are_local_and_json_stays_in_utc(root, zone):
    zone(PACIFIC)
    typed, day = write("Typed", "--due", "2027-03-01T09:00"), write("Day", "--due", "2027-03-01")
    line = {"op": "write", "title": "Line", "type": "task", "body": "Line.", "due": "2027-03-01T09:00"}
    piped = cli("apply", stdin=json.dumps(line)).data["results"][0]["path"]
    dues = [cli("read", path).data["metas"]["dueAt"] for path in (typed, day, piped)]
    assert dues == ["2027-03-01T17:00:00Z", "2027-03-01", "2027-03-01T09:00:00Z"]
    cli("update", typed, "--due", "2027-03-01 20:00")
    assert 'content="2027-03-02T04:00:00Z"' in (root / typed).read_text()
    assert "2027-03-01 20:00 -08:00" in shown("read", typed)
    for command in (["log"], ["history", typed], ["read", typed]):
        assert re.search(r"\d\d:\d\d -0[78]:00", said := shown(*command)) and not re.search(r"\dZ", said)


def test_filters_take_days_and_times_in_the_local_zone(root, zone):
    zone(TOKYO)
    with mock.patch.dict(os.environ, GIT_COMMITTER_DATE="2040-02-29T16:00:00Z"):  # 01:00 on 1 March there
        write("Sale", "--valid-from", "2040-03-01", "--valid-until", "2040-03-01T12:00", kind="semantic")
    moments = {"2040-02-29T23:59": 0, "2040-03-01": 1, "2040-03-01T11:59": 1, "2040-03-01T12:00": 0}
    assert {moment: len(cli("list", "--as-of", moment).data["files"]) for moment in moments} == moments
    moments = {"2040-03-01": 1, "2040-03-01T01:01": 0}
    assert {moment: len(cli("log", "--since", moment).data["changes"]) for moment in moments} == moments


@pytest.mark.parametrize("gap", ["\n", "\r", "\u2028", "\x85", "\x1b[1E", "\x0b"], ids=ascii)
def test_no_text_of_a_record_starts_a_line_of_output(root, gap):
    def forged(start):
        return f"{start}{gap}FORGED line"

    flags = ("--title", forged("Kiln"), "--type", "semantic", "--tag", forged("tag"), "--workspace", "shop")
    paths = [
        cli("write", *flags, "--article-html", f"<p><mark>{forged('Kiln heat')}</mark></p>"),
        cli("write", *flags, "--claim", forged("Kiln size"), "--body", forged("Body")),
        cli("write", *flags, "--body", f"```\n{forged('kiln')}\n```"),
    ]
    paths = [ran.data["path"] for ran in paths]
    cli("link", paths[0], "contradicts", paths[1])
    cli("archive", write("Old"), "--reason", forged("why"))
    (root / "areas" / forged("stray")).write_text("")
    commands = [["list"], ["log"], ["conflicts"], ["status"], ["doctor"], ["brief", "--workspace", "shop"]]
    commands += [["search", "kiln"], ["search", "kiln", "--compact"], ["read", forged("areas/none")]]
    commands += [[name, path] for name in ("read", "history") for path in paths]
    for command in commands:
        said = shown(*command)
        assert "FORGED" in said and "\x1b" not in said, command
        ours = said.partition("────")[0]  # what follows the rule of `read` is the record's text
        assert not any(line.startswith("FORGED") for line in ours.splitlines()), command
    for command in (["list"], ["log"]):
        assert not any(line.strip().startswith("FORGED") for line in shown(*command).splitlines())
