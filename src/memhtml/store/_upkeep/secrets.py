"""Find the credentials that a stored record holds, and report them without showing them."""

import re

from memhtml._core.format.secrets import credentials_in, findings, may_hold_credential
from memhtml.record import Record


def stored_findings(record: Record) -> tuple[str, ...]:
    """`findings` for a record. Its markup is named only for a credential that no field shows."""
    if not may_hold_credential(record.html):
        return ()
    shown = {
        "the title": record.title,
        "the text": record.body_text,
        "a tag": record.tags,
        "an entity": record.entities,
    }
    return findings(shown) or findings({"the markup": record.html})


def masked_path(record: Record) -> str:
    """The record's path, with ``*`` for what a name took from a credential in its title or tags."""
    path = record.path
    for text in (record.title, *record.tags):
        for credential in sorted(credentials_in(text)):
            # A slug may be cut short, so it is known by its start.
            if start := "-".join(re.findall("[a-z0-9]+", credential.lower()))[:6]:
                path = re.sub(f"{start}[^/.]*", "*", path)
    return path
