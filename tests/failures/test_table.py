"""The manual's table of failures is complete and true, and a code tells a caller what to do."""

import importlib
import re
import typing
from collections import defaultdict
from pathlib import Path

from memhtml.failures import Explained, StorageFailure, TaggedFailure, TransientFailure

PAGE = Path(__file__).parents[2] / "docs/reference/failures.md"
PACKAGES = ("failures", "effect", "store", "search", "sync", "session", "journal", "access", "durable")
ROW = re.compile(r"^\| `(\w+)\.(\w+)` \| ([^|]+), `(ERR_\w+)` \|", re.MULTILINE)


def public_failures():
    modules = [importlib.import_module(f"memhtml.{package}") for package in PACKAGES]
    exported = [getattr(module, name) for module in modules for name in module.__all__]
    kinds = {value for value in exported if isinstance(value, type) and issubclass(value, TaggedFailure)}
    return kinds - {TaggedFailure, Explained}


def table():
    """Each row's advice, which is the heading above it, and its tag and code, by its class."""
    sections = [section.partition("\n") for section in PAGE.read_text().split("\n## ")]
    return {
        getattr(importlib.import_module(f"memhtml.{package}"), name): (advice, tag.strip("`"), code)
        for advice, _, rows in sections
        for package, name, tag, code in ROW.findall(rows)
    }


def test_the_table_has_every_failure_with_its_tag_and_code():
    rows = table()
    left_out = public_failures() - rows.keys()
    assert {kind for kind in left_out if not kind.tag.startswith("durable.")} == set()
    for kind, (_, tag, code) in rows.items():
        assert code == kind.code
        assert kind is StorageFailure or tag == kind.tag


def test_no_two_failures_share_a_tag():
    tags = [kind.tag for kind in public_failures() - {StorageFailure}]
    assert len(tags) == len(set(tags))


def test_failures_share_a_code_only_if_they_need_the_same_handling():
    rows, advice_by_code, kinds_by_code = table(), defaultdict(set), defaultdict(set)
    for kind in public_failures():
        advice_by_code[kind.code].add(rows[kind][0] if kind in rows else "Never retry")
        kinds_by_code[kind.code].add(kind.__name__)
    assert {code for code, advice in advice_by_code.items() if len(advice) > 1} == {"ERR_STORAGE"}
    # The TypeScript tool reports these as ERR_STORAGE, and so must we.
    sessions = {"SessionExists", "SessionLocked", "SessionMoved", "SessionPending"}
    assert kinds_by_code["ERR_STORAGE"] == {"StorageFailure", "CheckoutLocked", *sessions}


def test_every_transient_failure_is_one_to_try_again():
    rows = table()
    assert {rows[kind][0] for kind in typing.get_args(TransientFailure)} == {"Try again"}
